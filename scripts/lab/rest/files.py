"""Namespace files."""

import io
import posixpath
import zipfile

from lab.engine import Engine
from lab.loopback import Reply, Request
from lab.rest.protocol import ApiError, Routes, form


def upload(engine: Engine, request: Request, namespace: str) -> Reply:
    part = next((part for part in form(request) if part.name == "fileContent"), None)
    if not (part and part.filename):
        raise ApiError(422, "fileContent must be a part with a filename")
    if part.filename.lower().endswith(".zip"):  # Unpacked at the root, whatever the path says.
        with zipfile.ZipFile(io.BytesIO(part.content)) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    engine.add_file(namespace, entry.filename, archive.read(entry))
    else:
        engine.add_file(namespace, _path(request), part.content)
    return Reply()


def read(engine: Engine, request: Request, namespace: str) -> Reply:
    path = _path(request)
    if path not in engine.files(namespace):
        raise ApiError(404, f"File '{path}' was not found in namespace '{namespace}'.")
    return Reply(200, engine.file(namespace, path), "application/octet-stream")


def search(engine: Engine, request: Request, namespace: str) -> Reply:
    wanted = request.parameter("q").strip("*")
    return Reply.json([path for path in engine.files(namespace) if wanted in path])


def delete(engine: Engine, request: Request, namespace: str) -> Reply:
    path, files = _path(request), engine.files(namespace)
    doomed = _under(path, files)
    # Kestra clears away a folder with one entry, without checking that this entry is the one that was named.
    if not doomed and len(neighbours := _under(posixpath.dirname(path), files)) == 1:
        doomed = neighbours
    for file in doomed:
        engine.delete_file(namespace, file)
    return Reply()


def _under(path: str, files: list[str]) -> list[str]:
    return [file for file in files if f"{file}/".startswith(f"{path.rstrip('/')}/")]


def _path(request: Request) -> str:
    if not (path := request.parameter("path")):
        raise ApiError(400, "Required QueryValue [path] not specified")
    return "/" + path.lstrip("/").replace(" ", "+")


ROUTES: Routes = {
    "POST /namespaces/{namespace}/files": upload,
    "GET /namespaces/{namespace}/files": read,
    "DELETE /namespaces/{namespace}/files": delete,
    "GET /namespaces/{namespace}/files/search": search,
}
