"""How Kestra runs the Python tasks."""

import re
from typing import Annotated, Literal

import msgspec

from ..documents import Problems
from .sections import Section


class Worker(Section, frozen=True):
    """How Kestra runs the Python tasks. This is written into the flows when they are installed."""

    runner: Literal["process", "docker"] = "process"
    image: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w./:@-]{0,254}\Z")] | None = None
    packages: Literal["download", "preinstalled"] = "download"
    python: Annotated[str, msgspec.Meta(pattern=r"^3\.[0-9]{1,2}\Z")] | None = None  # To download packages for.

    @property
    def image_python(self) -> str | None:
        """The version in the image's name. The default image is Kestra's."""
        named = re.search(r"(?:^|/)python:([23]\.[0-9]+)", self.image or "python:3.13-slim")
        return named[1] if named and self.runner == "docker" else None


def worker_problems(worker: Worker) -> Problems:
    if worker.image and worker.runner != "docker":
        yield ("worker", "image"), "only the Docker runner has an image. Add `runner: docker`, or remove this."
    if worker == Worker(runner="docker", packages="preinstalled"):
        yield ("worker",), "name the `image` in which the packages are installed."
    for member, version in (("image", worker.image_python), ("python", worker.python)):
        if version and tuple(map(int, version.split("."))) < (3, 11):
            yield ("worker", member), f"this is Python {version}, and Batch Sentinel needs 3.11 or later."
    if worker.python and worker.packages == "preinstalled":
        yield ("worker", "python"), "this only applies to downloaded packages. Remove it."
    elif worker.python and worker.image_python not in (None, worker.python):
        yield ("worker", "python"), f"the image has Python {worker.image_python}. Remove this, or name another `image`."
    elif worker.runner == "docker" and worker.packages == "download" and not (worker.python or worker.image_python):
        yield ("worker", "image"), 'add its Python\'s version, as in `python: "3.12"`, or `packages: preinstalled`.'
