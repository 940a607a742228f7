"""Validating, saving, reading and deleting flows."""

import re

import yaml

from lab.engine import Engine, Json
from lab.loopback import Reply, Request
from lab.rest.protocol import ApiError, Routes, page, passes_filters, text

YAML = "application/x-yaml"


def validate(engine: Engine, request: Request) -> Reply:
    sources = re.split(r"\n+---\n", text(request, YAML))
    reports = [{**engine.validate(source), "index": index} for index, source in enumerate(sources)]
    return Reply.json([_without(report, "filename") for report in reports])


def create(engine: Engine, request: Request) -> Reply:
    source = text(request, YAML)
    if find(engine, *_name(source)):
        raise ApiError(422, "flow.id: Flow id already exists")
    return Reply.json(_save(engine, source))


def update(engine: Engine, request: Request, namespace: str, flow: str) -> Reply:
    source = text(request, YAML)
    _existing(engine, namespace, flow)
    if _name(source) != (namespace, flow):
        raise ApiError(422, "Illegal flow id or namespace update")
    return Reply.json(_save(engine, source))


def bulk(engine: Engine, request: Request) -> Reply:
    """Splits on any `---`, is not atomic, and by default deletes every flow that it was not sent."""
    sources = text(request, YAML).split("---")
    names = [_name(source) for source in sources]
    only = request.parameter("namespace")
    for namespace, flow in names:
        if only and namespace != only:
            raise ApiError(422, f"flow.namespace: main_{namespace}_{flow}_-1 - flow namespace is invalid")
    unlisted = [
        flow
        for flow in engine.flows()
        if only in ("", flow["namespace"]) and (flow["namespace"], flow["id"]) not in names
    ]
    deleted = unlisted if request.parameter("delete", "true") == "true" else []
    for found in deleted:
        engine.delete_flow(found["namespace"], found["id"])
    return Reply.json([_without(found, "tenantId") for found in deleted] + [_save(engine, each) for each in sources])


def read(engine: Engine, request: Request, namespace: str, flow: str) -> Reply:
    hidden = [] if request.parameter("source") == "true" else ["source"]
    return Reply.json(_without(_existing(engine, namespace, flow), "tenantId", *hidden))


def in_namespace(engine: Engine, request: Request, namespace: str) -> Reply:
    return Reply.json([_without(f, "tenantId", "source") for f in engine.flows() if f["namespace"] == namespace])


def search(engine: Engine, request: Request) -> Reply:
    found = [
        _without(flow, "tenantId", "source")
        for flow in engine.flows()
        if passes_filters(
            request,
            {"namespace": flow["namespace"], "flowId": flow["id"]},
            {label["key"]: label["value"] for label in flow.get("labels", [])},
        )
    ]
    return page(request, found)


def delete(engine: Engine, request: Request, namespace: str, flow: str) -> Reply:
    _existing(engine, namespace, flow)
    engine.delete_flow(namespace, flow)
    return Reply(204)


def find(engine: Engine, namespace: str, flow: str) -> Json | None:
    return next((found for found in engine.flows() if (found["namespace"], found["id"]) == (namespace, flow)), None)


def _existing(engine: Engine, namespace: str, flow: str) -> Json:
    if found := find(engine, namespace, flow):
        return found
    raise ApiError(404)


def _name(source: str) -> tuple[str, str]:
    try:
        flow = yaml.safe_load(source)
        return flow["namespace"], flow["id"]
    except (yaml.YAMLError, TypeError, KeyError) as error:
        raise ApiError(422, f"Illegal genericflow source: YAML parsing error: {error}") from error


def _save(engine: Engine, source: str) -> Json:
    problem = engine.validate(source).get("constraints", "").removeprefix("Validation error: ")
    # An update on 1.3 accepts properties that do not exist.
    if engine.version < "2" and problem.startswith("Unrecognized field") and find(engine, *_name(source)):
        return _without(engine.overwrite_flow(*_name(source), source), "tenantId")
    if problem:
        raise ApiError(422, problem)
    return _without(engine.save_flow(source), "tenantId")


def _without(item: Json, *members: str) -> Json:
    return {name: value for name, value in item.items() if name not in members}


ROUTES: Routes = {
    "POST /flows/validate": validate,
    "POST /flows/bulk": bulk,
    "POST /flows": create,
    "GET /flows/search": search,
    "GET /flows/{namespace}": in_namespace,
    "GET /flows/{namespace}/{flow}": read,
    "PUT /flows/{namespace}/{flow}": update,
    "DELETE /flows/{namespace}/{flow}": delete,
}
