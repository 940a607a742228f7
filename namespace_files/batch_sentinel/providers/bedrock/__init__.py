"""Amazon Bedrock's model invocation jobs, whose files are in S3."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from ...model.batch import Batch
from ...model.decoding import member
from ...model.failures import ErrorReport, read_error
from ..base import Billing, Page, Parts, SignIn, levels_of
from ..cloud import CloudProvider
from ..submission import on_demand

if TYPE_CHECKING:
    from ...transport.connection import Cloud, Connection
    from ...transport.storage import StoredObject

REGION = r"[a-z]{2,4}(?:-[a-z]+){1,2}-[0-9]{1,2}"
JOB_ARN = r"(arn:aws[a-z-]*:bedrock:([a-z0-9-]+):[0-9]{12}:model-invocation-job/)([a-z0-9]{12})"
MANIFEST = "manifest.json.out"
_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}


class Bedrock(CloudProvider):
    name = "bedrock"
    title = "Amazon Bedrock"
    id_member = "jobArn"
    billing = Billing("aws", by_batch_model=True)
    contracts: ClassVar = levels_of(name)
    submission = on_demand(__name__, "BedrockSubmission")
    readback_members = (
        "jobArn jobName modelId clientRequestToken roleArn status message submitTime lastModifiedTime endTime "
        "jobExpirationTime timeoutDurationInHours modelInvocationType totalRecordCount processedRecordCount "
        "successRecordCount errorRecordCount inputDataConfig.s3InputDataConfig.s3Uri "
        "outputDataConfig.s3OutputDataConfig.s3Uri manifest.totalRecordCount manifest.processedRecordCount "
        "manifest.successRecordCount manifest.errorRecordCount"
    )
    lists_newest_first = True
    sign_in = SignIn(
        extra="aws",
        package="botocore",
        telltale=r"secret_?access_?key\W",
        secret="JSON with AccessKeyId and SecretAccessKey",
        access="bedrock:ListModelInvocationJobs and bedrock:GetModelInvocationJob",
        access_to_submit="bedrock:CreateModelInvocationJob for the model, and iam:PassRole for the `role_arn`",
        access_to_cancel="bedrock:StopModelInvocationJob",
    )
    domains = (".amazonaws.com", ".api.aws", *(f".{domain}" for domain in _DOMAINS.values()))
    storage_url_variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    settings: ClassVar = {
        "region": (REGION, "us-east-1"),
        "role_arn": (r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[!-~]+", "arn:aws:iam::123456789012:role/batch-inference"),
        # Bedrock takes no other characters in a job's URIs.
        "bucket": (r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[A-Za-z0-9!_*'().-]+)*/?", "s3://acme/batches"),
    }
    required_settings = ("region",)

    @property
    def base_url_variables(self) -> tuple[str, ...]:
        return "AWS_ENDPOINT_URL_BEDROCK", "AWS_ENDPOINT_URL"

    def url_of(self, cloud: Cloud, given: str | None) -> str:
        return given or f"https://{host_of('bedrock', cloud.region)}"

    def owner_of(self, cloud: Cloud) -> str:
        """The region and the AWS account. An account that submits has a role, which is of the same AWS account."""
        return " ".join([cloud.region, *cloud.role_arn.split(":")[4:5]])

    def short_id(self, name: str) -> str:
        return arn[3] if (arn := re.fullmatch(JOB_ARN, name)) else name

    def reference(self, name: str) -> str:
        return name

    def read_refusal(self, headers: Mapping[str, str], body: bytes) -> ErrorReport:
        error = json.loads(body or b"{}")
        report = read_error(member(error, "Message") or error)
        return replace(report, code=headers.get("x-amzn-errortype", "").partition(":")[0] or report.code)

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
        """One object, or a folder of them."""
        objects, folder = connection.storage.list(file, batch), file.rstrip("/") + "/"
        named = [each for each in objects if each.uri == file and file != folder]
        return named or [each for each in objects if each.uri.startswith(folder) and each.uri.endswith(".jsonl")]

    def _results(self, objects: list[StoredObject], folder: str) -> Parts:
        return Parts([each.uri for each in objects if each.uri.endswith(".out") and each.uri != folder + MANIFEST])


def host_of(service: str, region: str) -> str:
    return f"{service}.{region}.{_DOMAINS.get(region.partition('-')[0], 'amazonaws.com')}"
