"""The KV store."""

import json
import re
from datetime import timedelta

import msgspec

from lab.engine import Engine, EngineError
from lab.loopback import Reply, Request
from lab.rest.protocol import ApiError, Routes, page, text

TYPES = {str: "STRING", bool: "BOOLEAN", int: "NUMBER", float: "NUMBER"}


def put(engine: Engine, request: Request, namespace: str, key: str) -> Reply:
    body = text(request, "text/plain")
    try:
        value = json.loads(body)
    except ValueError:
        value = re.split(r"\W", body)[0]  # Text without quotes is cut, silently, at its first non-word character.
    ttl = request.headers.get("ttl")
    engine.set_kv(namespace, key, value, msgspec.convert(ttl, timedelta) if ttl else None)
    return Reply()


def get(engine: Engine, request: Request, namespace: str, key: str) -> Reply:
    try:
        value = engine.kv_unless_expired(namespace, key)
    except EngineError as error:
        if "ResourceExpired" in str(error):
            raise ApiError(410, "The requested value has expired") from error
        raise
    entry = next((entry for entry in engine.kv_entries(namespace) if entry["key"] == key), None)
    if not entry:
        raise ApiError(404, f"No value found for key '{key}' in namespace '{namespace}'")
    kind, revision = TYPES.get(type(value), "JSON"), entry.get("revision", entry.get("version"))
    return Reply.json({"type": kind, "value": value, "revision": revision, "updated": entry["updateDate"]})


def delete(engine: Engine, request: Request, namespace: str, key: str) -> Reply:
    return Reply.json(engine.delete_kv(namespace, key))


def search(engine: Engine, request: Request) -> Reply:
    if not (namespace := request.parameter("filters[namespace][EQUALS]")):
        raise ApiError(501, "listing keys without filters[namespace][EQUALS]")
    return page(request, sorted(engine.kv_entries(namespace), key=lambda entry: entry["key"]))


ROUTES: Routes = {
    "PUT /namespaces/{namespace}/kv/{key}": put,
    "GET /namespaces/{namespace}/kv/{key}": get,
    "DELETE /namespaces/{namespace}/kv/{key}": delete,
    "GET /kv": search,
}
