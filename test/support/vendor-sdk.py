"""Calls the simulator through the vendor's SDK, and prints what it got: vendor-sdk.py SETTINGS_AS_JSON."""
import io
import json
import os
import sys
from base64 import b64encode
from urllib.parse import urlsplit

from ReversingLabs.SDK import ticloud
from ReversingLabs.SDK.tiscale import TitaniumScale

given = json.loads(sys.argv[1])
for name in ("CLOUD_URL", "WORKER_1_URL"):
    if urlsplit(given[name]).hostname != "127.0.0.1":
        sys.exit(f"{name} must be on loopback")
# The environment may name a proxy, or other certificate authorities.
os.environ.clear()


def client(api):
    return api(given["CLOUD_URL"], given["CLOUD_USER"], given["CLOUD_PASSWORD"], verify=given["ca"])


def content(response):
    return response.json()["rl"]


def feeds():
    api = client(ticloud.VerticalFeedsSearch)
    pages = [api.latest_query("Emotet", count=5), api.feed_query("Emotet", "timestamp", given["now"] - 86400, count=5)]
    return [content(page)["feed"]["entries"] for page in pages]


def urls():
    api = client(ticloud.URLThreatIntelligence)
    since = str(given["now"] - 7200)
    return {
        "report": content(api.get_url_report(given["url"], private=True)),
        "reports": content(api.get_url_report([given["url"], "http://shared.example/"]))["entries"],
        "files": api.get_downloaded_files_aggregated(given["url"], private=True, results_per_page=1),
        "latest": api.get_latest_url_analysis_feed_aggregated(results_per_page=3),
        "since": api.get_url_analysis_feed_from_date_aggregated("timestamp", since, results_per_page=3),
    }


def deletion():
    api = client(ticloud.DeleteFile)
    later = given["now"] + 86400
    return {
        "single": api.delete_samples("a" * 32, delete_on=later).status_code,
        "bulk": content(api.delete_samples([digit * 40 for digit in "b0f"], delete_on=later)),
    }


def account():
    api = client(ticloud.CustomerUsage)
    created = content(api.create_user({"username": "sdk", "email_addresses": [], "description": "", "enabled": True}))
    user = b64encode(created["username"].encode()).decode()
    limit = content(api.create_limit({"strain": "PRODUCTS", "license_id": 1, "usernames": [created["username"]], "limit": 5}))
    return {
        "daily": content(api.daily_usage(whole_company=True)),
        "monthly": content(api.monthly_usage(from_month="2026-01", to_month="2026-02")),
        "ranges": content(api.date_range_usage()),
        "rules": content(api.active_yara_rulesets()),
        "quotas": content(api.quota_limits(whole_company=True)),
        "company": content(api.get_company_information()),
        "users": content(api.list_users())["users"],
        "changed": content(api.update_user(user, {"enabled": False})),
        "user": content(api.retrieve_user(user)),
        "reset": content(api.reset_password(user)),
        "licences": content(api.list_licenses())["licenses"],
        "limit": content(api.update_limit(limit["id"], {"limit": 6})),
        "user_limits": content(api.read_user_limits(user))["limits"],
        "deleted": api.delete_limit(limit["id"]).status_code,
        "licence_limits": content(api.read_license_limits("1", "PRODUCTS"))["limits"],
        "alerts": content(api.list_email_alerts())["alerts"],
    }


def worker():
    api = TitaniumScale(given["WORKER_1_URL"], token=given["WORKER_TOKEN"], wait_time_seconds=1, retries=60)
    api.test_connection()
    options = {"custom_token": "mail", "custom_data": '{"case": 7}', "full_report": True}
    full = api.upload_sample_and_get_results(file_source=io.BytesIO(b"harmless"), **options).json()
    spare = int(api.upload_sample_from_file(io.BytesIO(b"spare")).json()["task_url"].rsplit("/", 1)[1])
    return {
        "full": full,
        "summary": api.get_processing_task_info(full["task_id"], full=False).json(),
        "labelled": api.list_processing_tasks(custom_token="mail").json(),
        "deleted": [api.delete_processing_task(spare).status_code, api.delete_multiple_tasks(86400).status_code],
        "rules": api.get_yara_id().json(),
    }


print(json.dumps({part.__name__: part() for part in (feeds, urls, deletion, account, worker)}))
