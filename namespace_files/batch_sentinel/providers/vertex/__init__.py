"""Vertex AI's batch prediction jobs, whose files are in Cloud Storage."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, ClassVar

from ...model.batch import Batch
from ..base import Billing, Page, Parts, SignIn, levels_of
from ..cloud import CloudProvider
from ..submission import on_demand

if TYPE_CHECKING:
    from ...transport.connection import Cloud, Connection
    from ...transport.storage import StoredObject

JOB_NAME = r"projects/([^/]+)/locations/([^/]+)/batchPredictionJobs/([0-9]{1,30})"
_MULTI_REGIONS = ("us", "eu")
_RESULT_FILE = r".*\.jsonl|prediction\.(results|errors)-[^/]*"
_INCREMENTAL = "incremental_predictions/"


class Vertex(CloudProvider):
    name = "vertex"
    title = "Vertex AI"
    id_member = "name"
    billing = Billing("google")
    contracts: ClassVar = levels_of(name)
    submission = on_demand(__name__, "VertexSubmission")
    readback_members = (
        "name displayName model state error createTime startTime updateTime endTime labels "
        "inputConfig.gcsSource.uris outputConfig.gcsDestination.outputUriPrefix outputConfig.bigqueryDestination "
        "outputInfo.gcsOutputDirectory outputInfo.bigqueryOutputDataset outputInfo.bigqueryOutputTable "
        "completionStats.successfulCount completionStats.failedCount completionStats.incompleteCount"
    )
    sign_in = SignIn(
        extra="gcp",
        package="google-auth requests",
        telltale=r"(service_account|authorized_user|external_account)\W",
        secret="the JSON key file of a service account",
        access="aiplatform.batchPredictionJobs.list and aiplatform.batchPredictionJobs.get in the project",
        access_to_submit="aiplatform.batchPredictionJobs.create in the project",
        access_to_cancel="aiplatform.batchPredictionJobs.cancel in the project",
    )
    domains = (".googleapis.com",)
    storage_url_variables = ("STORAGE_EMULATOR_HOST",)
    settings: ClassVar = {
        "project": (r"[a-z0-9][a-z0-9.:-]{0,99}", "acme-ml"),
        "region": (r"[a-z]{2,20}(-[a-z]+[0-9]{1,2})?", "us-central1"),
        "bucket": (r"gs://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[^/*?\[\]#\x00-\x1f]+)*/?", "gs://acme/batches"),
    }
    required_settings = ("project", "region")

    @property
    def base_url_variables(self) -> tuple[str, ...]:
        return ("GOOGLE_VERTEX_BASE_URL",)

    def storage_url(self, variable: str) -> str:
        return variable if "://" in variable else f"http://{variable}"

    def url_of(self, cloud: Cloud, given: str | None) -> str:
        """It has the project in it, so two projects never have the same one."""
        root = given or f"https://{_host_of(cloud.region)}"
        return f"{root.rstrip('/').removesuffix('/v1')}/v1/projects/{cloud.project}/locations/{cloud.region}"

    def short_id(self, name: str) -> str:
        return full[3] if (full := re.fullmatch(JOB_NAME, name)) else name

    def reference(self, name: str) -> str:
        return name

    def page(self, connection: Connection, cursor: str | None) -> Page:
        from . import jobs

        return jobs.page(connection, cursor)

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        from . import jobs

        return jobs.retrieve(connection, batch_id)

    def describe(self, readback: Any) -> Batch:
        from . import jobs

        return jobs.describe(readback)

    def _inputs(self, connection: Connection, batch: Batch, file: str) -> list[StoredObject]:
        """The URI can have wildcards, of which only ** matches a slash."""
        prefix, *rest = re.split(r"(\*\*|\*|\?)", file)
        wildcards = {"**": ".*", "*": "[^/]*", "?": "[^/]"}
        pattern = re.escape(prefix) + "".join(wildcards.get(part) or re.escape(part) for part in rest)
        objects = connection.storage.list(prefix, batch)
        return [each for each in objects if each.size and re.fullmatch(pattern, each.uri)]

    def _results(self, objects: list[StoredObject], folder: str) -> Parts:
        """While a job runs it exports its rows in chunks. The final files repeat those, but may never be written."""
        names = [name for each in objects if re.fullmatch(_RESULT_FILE, name := each.uri.removeprefix(folder))]
        final = [name for name in names if not name.startswith(_INCREMENTAL)]
        if any(not name.startswith(("errors", "prediction.errors")) for name in final):
            return Parts([folder + name for name in final])
        return Parts([folder + name for name in names], overlap=final != names)


def _host_of(region: str) -> str:
    if region in _MULTI_REGIONS:
        return f"aiplatform.{region}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if region == "global" else f"{region}-aiplatform.googleapis.com"
