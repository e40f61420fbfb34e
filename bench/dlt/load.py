"""Loads the family feeds into Postgres with dlt, by incremental merge.

usage: load.py arrow|objects postgres|both DATABASE_URL CREATE_INDEXES CLOUD_URL START FAMILY...

It follows dlt's pages "Optimizing dlt" and "Postgres": whole pages are yielded, resources are extracted in parallel, files
are rotated so that several workers normalise and load them, they are not compressed, and CSV is loaded by COPY. With `arrow`
the pages are Arrow tables, which pass by dlt's normaliser. With `both`, a second pipeline then appends the same
pages to local Parquet files, as dlt's page "Cloud storage and filesystem" advises. It prints the seconds that the load took, without Python's start.
"""
import os
import sys
import tempfile
import time

os.environ.update(
    RUNTIME__DLTHUB_TELEMETRY="false",
    EXTRACT__WORKERS="8",
    NORMALIZE__WORKERS=str(os.cpu_count()),
    DATA_WRITER__BUFFER_MAX_ITEMS="50000",
    DATA_WRITER__FILE_MAX_ITEMS="100000",
    DATA_WRITER__DISABLE_COMPRESSION="true",
    NO_PROXY="127.0.0.1",
)

import dlt
import orjson
import pyarrow as pa
import pyarrow.dataset
from dlt.sources.helpers import requests

PAGE = 1000
KEY = ["feed", "record_on", "sha1", "container_hash"]
TIME = pa.timestamp("s", "UTC")
FIELDS = {
    **dict.fromkeys(["feed", "family_name", "sha1", "sha256", "md5", "container_hash", "sample_type"], ("text", pa.string())),
    **dict.fromkeys(["record_on", "first_seen_on", "last_seen_on"], ("timestamp", TIME)),
    **dict.fromkeys(["priority", "sample_size"], ("bigint", pa.int64())),
    "sample_available": ("bool", pa.bool_()),
    "tags": ("json", pa.string()),
}
SCHEMA = pa.schema([pa.field(name, arrow, nullable=name not in KEY) for name, (_, arrow) in FIELDS.items()])
TABLE = {
    "table_name": "detections",
    "columns": {name: {"data_type": kind, "nullable": name not in KEY} for name, (kind, _) in FIELDS.items()},
    "primary_key": KEY,
    "write_disposition": {"disposition": "merge", "strategy": "upsert"},
    "file_format": "csv",
}
FILES = {**TABLE, "write_disposition": "append", "file_format": "parquet"}


def as_arrow(entries):
    for entry in entries:
        entry["tags"] = orjson.dumps(entry["tags"]).decode()
    return pa.Table.from_pylist(entries, SCHEMA)


def as_page(entries, mode):
    return as_arrow(entries) if mode == "arrow" else entries


def feed(family, mode, cloud, start, table):
    @dlt.resource(name=family, parallelized=True, **table)
    def pages(cursor=dlt.sources.incremental("record_on")):
        since = start
        while True:
            path = f"/api/feed/malware/detection/family/v2/index/family_name/search/{family}/from/timestamp/{since}"
            page = orjson.loads(requests.get(cloud + path).content)["root"]["feed"]
            entries, since = page["entries"], page["time_range"]["to"]
            full = len(entries) == PAGE
            # The next page begins with the last second of this one, and a merge must not meet a key twice.
            entries = [entry for entry in entries if not full or entry["record_on"] < since]
            for entry in entries:
                entry["feed"] = family
            yield as_page(entries, mode)
            if not full:
                return

    return pages


def main(mode, stores, database, indexes, cloud, start, *families):
    with tempfile.TemporaryDirectory() as directory:
        pipeline = dlt.pipeline("bench", directory, destination=dlt.destinations.postgres(database), dataset_name="dlt")
        # dlt makes its table when it first loads a row.
        first = {"feed": "", "record_on": 0, "sha1": "", "container_hash": "", "tags": {}}
        pipeline.run(dlt.resource([as_page([first], mode)], name="first", **TABLE))
        with pipeline.sql_client() as client:
            client.execute_sql(f"TRUNCATE dlt.detections; {indexes}")
        began = time.perf_counter()
        pipeline.run([feed(family, mode, cloud, int(start), TABLE) for family in families])
        if stores == "both":
            lake = dlt.pipeline("lake", directory, destination=dlt.destinations.filesystem(f"{directory}/files"), dataset_name="dlt")
            lake.run([feed(family, mode, cloud, int(start), FILES) for family in families])
        print(f"seconds={time.perf_counter() - began}")
        if stores == "both":
            print(f"parquet={pyarrow.dataset.dataset(f'{directory}/files/dlt/detections').count_rows()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
