"""Polls every collection with the OASIS client until a file appears, and prints what it got: poll-taxii.py URL TOKEN FILE."""
import json
import os
import sys
import time

from taxii2client.v21 import Server, as_pages

url, token, stop_file = sys.argv[1:]
server = Server(url, user="any", password=token)
collections = server.api_roots[0].collections
objects, added_after, polls_with_news = {}, {}, 0


def note_date_added(response, **_):
    last = response.headers.get("X-TAXII-Date-Added-Last")
    if last:
        # Cut to milliseconds, as OpenCTI does.
        added_after[response.url.split("/")[-3]] = last[:23] + "Z"


for collection in collections:
    collection._conn.session.hooks["response"] = [note_date_added]
while True:
    stopping, received = os.path.exists(stop_file), 0
    for collection in collections:
        since = {"added_after": added_after[collection.id]} if collection.id in added_after else {}
        for envelope in as_pages(collection.get_objects, per_request=700, **since):
            for found in envelope.get("objects", []):
                objects[found["id"]] = found
                received += 1
    if received:
        polls_with_news += 1
        open(stop_file + ".polled", "w").close()
    if stopping and not received:
        break
    time.sleep(0.1)

files = collections[0]
one = files.get_manifest(type="indicator", limit=1)["objects"][0]
assert files.get_object(one["id"])["objects"] == [objects[one["id"]]]
assert files.object_versions(one["id"])["versions"] == [one["version"]]
print(json.dumps({"objects": list(objects.values()), "polls_with_news": polls_with_news}))
