"""Writes a MISP feed with pymisp: write-misp.py FOLDER EDITION. The second edition changes one event and drops another."""
import json
import sys
from pathlib import Path

from pymisp import MISPEvent, MISPObject, MISPOrganisation
from pymisp.tools import feed_meta_generator

folder, is_second = Path(sys.argv[1]), sys.argv[2] == "2"
organisation = MISPOrganisation()
organisation.from_dict(name="A made-up CERT", uuid="2b8e4f0a-91c7-4d35-8a62-7e1f3c9b5d04")


def new_event(number, *tags):
    event = MISPEvent()
    event.from_dict(info=f"Campaign {number}", uuid=f"00000000-0000-4000-8000-{number:012}")
    event.Orgc = organisation
    for tag in tags:
        event.add_tag(tag)
    return event


campaign = new_event(1, "tlp:green", 'misp-galaxy:malpedia="Emotet"', 'misp-galaxy:threat-actor="TA542"')
campaign.add_attribute("domain|ip", "c2.example|192.0.2.1")
campaign.add_attribute("ip-dst|port", "192.0.2.2|8080", to_ids=not is_second)
campaign.add_attribute("url", "http://drop.example/a.exe", deleted=is_second)
campaign.add_attribute("domain", "victim.example", to_ids=False)
campaign.add_attribute("email-src", "sender@mail.example", to_ids=True)
campaign.add_attribute("hostname", "secret.example").add_tag("tlp:red")
file = MISPObject("file")
for relation, value in {"filename": "a.exe", "md5": "a" * 32, "sha1": "b" * 40, "sha256": "c" * 64}.items():
    file.add_attribute(relation, value)
campaign.add_object(file)

other = new_event(2)
other.add_attribute("filename|sha256", "b.exe|" + "d" * 64)

for old in folder.glob("*.json"):
    old.unlink()
for event in [campaign] if is_second else [campaign, other]:
    document = event.to_feed(with_meta=True)
    # The two editions may be written within one second.
    document["Event"]["timestamp"] = int(document["Event"]["timestamp"]) + is_second
    (folder / f"{event.uuid}.json").write_text(json.dumps(document))
feed_meta_generator(folder)
print("null")
