"""Azure OpenAI's v1 API: OpenAI's, with another key header and jobs that outlive their deadline."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from ...model.batch import Batch
from ...times import DAY
from ..base import NEUTRAL_CHANNELS, Billing, Page, SignIn, levels_of
from ..openai import OpenAI
from ..replies import page_by_last_id
from ..submission import on_demand

if TYPE_CHECKING:
    from ...transport.connection import Connection

_BLOBS = ("input_blob", "output_blob", "error_blob")
_CONTRIBUTOR = "the role Cognitive Services OpenAI Contributor on the resource"


class AzureOpenAI(OpenAI):
    name = "azure_openai"
    title = "Azure OpenAI"
    base_url = ""
    counts_move = False
    channels: ClassVar = NEUTRAL_CHANNELS
    billing = Billing("azure")
    contracts: ClassVar = levels_of(name)
    line_format = replace(OpenAI.line_format, name=name)
    submission = on_demand(__name__, "AzureSubmission")
    shortest_poll = 60
    readback_members = f"{OpenAI.readback_members} input_blob output_blob error_blob"
    shows = frozenset({"model", "metadata"})
    keeps_results_days = None
    lists_newest_first = False
    may_omit_counts = True
    key_header = "api-key"
    scopes: ClassVar = {}
    token_variable = "AZURE_OPENAI_AD_TOKEN"
    headers_variable = None  # Headers that are meant for OpenAI must not be sent to Azure.
    sign_in = SignIn(
        extra="azure",
        package="azure-identity",
        telltale=r"""tenant(_?id)?\\?["'=]""",
        secret="JSON with tenant_id, client_id and client_secret",
        access="the role Cognitive Services OpenAI User on the resource (a new role can take 5 minutes)",
        access_to_submit=_CONTRIBUTOR,
        access_to_cancel=_CONTRIBUTOR,
    )

    @property
    def credential_variables(self) -> tuple[str | None, ...]:
        return self.token_variable, self.key_variable

    @property
    def base_url_variables(self) -> tuple[str, ...]:
        return (*super().base_url_variables, "AZURE_OPENAI_ENDPOINT")

    def uses_library(self, secret: str) -> bool:
        """No key or token is JSON."""
        return secret.lstrip("\ufeff").startswith("{")

    def api_url(self, given: str) -> str:
        """The portal shows the resource's endpoint, without the API's path."""
        given = given.rstrip("/")
        return given if not given or given.endswith("/v1") else f"{given.removesuffix('/openai')}/openai/v1"

    def page(self, connection: Connection, cursor: str | None) -> Page:
        reply = connection.get_json("/batches", {"limit": 100, "after": cursor})
        if isinstance(reply, dict) and "value" in reply:
            reply.setdefault("data", reply["value"])
        return page_by_last_id(reply)

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        readback = super().retrieve(connection, batch_id)
        readback.pop("output_folder", None)
        # A blob's URL can carry an access token.
        return readback | {name: str(readback[name]).partition("?")[0] for name in _BLOBS if readback.get(name)}

    def describe(self, readback: Any) -> Batch:
        if isinstance(readback, dict) and isinstance(readback.get("status"), str):
            readback = readback | {"status": readback["status"].lower()}
        batch = super().describe(readback)
        in_blobs = any(map(readback.get, _BLOBS)) and not batch.output_file
        return replace(
            batch,
            expires=False,
            longest_run=7 * DAY,
            endpoint=None,  # The input lines pick the API, whatever the batch says.
            failed=0 if batch.failed is None and batch.unanswered == 0 else batch.failed,
            results_elsewhere="Blob Storage" if in_blobs else None,
        )
