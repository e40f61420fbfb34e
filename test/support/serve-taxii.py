"""Serves one empty collection with medallion, OASIS's TAXII 2.1 server, and prints its address: serve-taxii.py USER PASSWORD PAGE_SIZE."""
import sys

from medallion import application_instance as app, register_blueprints, set_config
from werkzeug.serving import make_server

user, password, page_size = sys.argv[1:]
COLLECTION = "91a7b528-80eb-42ed-a74d-c6fbd5a26116"

config = {
    "users": {user: password},
    "taxii": {"max_page_size": int(page_size)},
    "backend": {"module": "medallion.backends.memory_backend", "module_class": "MemoryBackend"},
}
for section in config:
    set_config(app, section, config)
register_blueprints(app)

server = make_server("127.0.0.1", 0, app)
root = f"http://127.0.0.1:{server.port}/group/"
collection = {"id": COLLECTION, "title": "Shared", "can_read": True, "can_write": True, "media_types": [], "objects": [], "manifest": []}
app.medallion_backend.data = {
    "/discovery": {"title": "medallion", "api_roots": [root]},
    "group": {
        "information": {"title": "Group", "versions": ["application/taxii+json;version=2.1"], "max_content_length": 10**7},
        "status": [],
        "collections": [collection],
    },
}
print(f"{root}collections/{COLLECTION}/", flush=True)
server.serve_forever()
