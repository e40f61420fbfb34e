"""Prints the rows of the Parquet files below a folder as JSON, as pyarrow reads them: read-lake.py FOLDER."""
import json
import sys

import pyarrow.dataset

table = pyarrow.dataset.dataset(sys.argv[1], partitioning="hive").to_table().sort_by("event_id")
types = {field.name: str(field.type) for field in table.schema}
print(json.dumps({"types": types, "rows": table.to_pylist()}, default=lambda time: time.isoformat(timespec="milliseconds")))
