"""Reads every table of a catalog with pyiceberg, and prints its ids: read-tables.py PROPERTIES FILTERS.

PROPERTIES are the catalog's, and FILTERS has a list of row filters for each table. Both are JSON.
"""
import json
import sys

from pyiceberg.catalog import load_catalog

catalog = load_catalog("lake", **json.loads(sys.argv[1]))
filters = json.loads(sys.argv[2])
found = {}
for identifier in catalog.list_tables("threatweir"):
    table = catalog.load_table(identifier)
    scans = [table.scan(), *(table.scan(row_filter) for row_filter in filters.get(identifier[-1], []))]
    found[identifier[-1]] = [sorted(scan.to_arrow()["event_id"].to_pylist()) for scan in scans]
print(json.dumps(found))
