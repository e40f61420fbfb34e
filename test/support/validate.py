"""Prints, as a JSON list, what a standard's own validator finds wrong with a file: validate.py STANDARD FILE."""
import json
import sys


def stix(text):
    from stix2validator import ValidationOptions, validate_string

    results = validate_string(text, ValidationOptions(version="2.1"))
    return [str(error) for result in (results if isinstance(results, list) else [results]) for error in result.errors]


def ocsf(text):
    from jsonschema import Draft202012Validator
    from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema("1.8.0"))
    validator = Draft202012Validator(schemas.get_class_schema(schemas.lookup_class_name_from_uid(5021)))
    return [error.message for line in text.split("\n") if line for error in validator.iter_errors(json.loads(line))]


def openapi(text):
    from openapi_spec_validator import OpenAPIV31SpecValidator

    return [error.message for error in OpenAPIV31SpecValidator(json.loads(text)).iter_errors()]


standard, path = sys.argv[1:]
with open(path, encoding="utf-8", newline="") as file:
    print(json.dumps({"stix": stix, "ocsf": ocsf, "openapi": openapi}[standard](file.read())))
