"""Runs SQL in a local Spark: run-spark.py INPUT OUTPUT. INPUT has settings and statements as JSON, and OUTPUT gets each one's rows."""
import json
import sys

from pyspark.sql import SparkSession

with open(sys.argv[1]) as file:
    given = json.load(file)
spark = SparkSession.builder.master("local[2]").config(map=given["settings"]).getOrCreate()
results = [[row.asDict() for row in spark.sql(statement).collect()] for statement in given["statements"]]
with open(sys.argv[2], "w") as file:
    json.dump(results, file, default=lambda time: time.isoformat() + ("Z" if hasattr(time, "hour") else ""))
