"""Tells a cloud's credentials from an API key. A key is sent as it is, and those must never be."""

import base64
import re
from contextlib import suppress

from ..errors import Failure, ProviderError
from . import PROVIDERS

_JSON = re.compile(r"""[\ufeff\s'"`\[]*\{(?!\{)""")


class NotAKeyError(ProviderError):
    def __init__(self, secret_name: str, content: str, fix: str) -> None:
        super().__init__(Failure.KEY_REJECTED, f"{secret_name} holds {content}, not an API key, so it was not sent")
        self.fix = fix


def require_plain_key(key: str, secret_name: str, provider: str) -> None:
    decoded = ""
    with suppress(ValueError):  # Kestra's secrets are given in base64, and are easily encoded twice.
        decoded = base64.b64decode(key).decode()
    fix = f"Set {secret_name} to the API key alone."
    for taker in PROVIDERS.values():
        if taker.sign_in and re.search(taker.sign_in.telltale, f"{key} {decoded}", re.IGNORECASE):
            if taker.name == provider:
                fix = f"Set {secret_name} to the JSON alone, with no quotes around it and no encoding."
            else:
                fix = (
                    f"To sign in with those, use `provider: {taker.name}`. Otherwise, set {secret_name} to an API key."
                )
            raise NotAKeyError(secret_name, f"sign-in credentials for {taker.title}", fix)
    if "PRIVATE KEY-----" in key + decoded:
        raise NotAKeyError(secret_name, "a private key", fix)
    if _JSON.match(key):
        raise NotAKeyError(secret_name, "JSON", fix)
