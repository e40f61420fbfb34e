"""Loads every event of a MISP feed with pymisp, and prints them as JSON: read-misp.py FEED_URL TOKEN."""
import json
import sys

import requests
from pymisp import MISPEvent

url, token = sys.argv[1:]
session = requests.Session()
session.trust_env = False
session.headers["Authorization"] = f"Bearer {token}"

# MISP adds a slash to the address, even if that ends in one.
events = []
for uuid, entry in session.get(f"{url}/manifest.json").json().items():
    event = MISPEvent()
    event.load(session.get(f"{url}/{uuid}.json").text, validate=True)
    assert event.uuid == uuid and event.manifest[uuid]["info"] == entry["info"]
    assert int(event.timestamp.timestamp()) == int(entry["timestamp"])
    events.append({"info": event.info, "attributes": [[one.type, one.value, one.to_ids] for one in event.attributes]})
print(json.dumps(events))
