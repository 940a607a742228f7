"""Our metadata in a batch's name, for a provider that keeps one line of text and no pairs."""

import base64
import hashlib
import re
import struct
from collections.abc import Mapping

from msgspec.structs import astuple

from .batch import DIGEST_METADATA, KEY_METADATA, MODEL_METADATA, START_METADATA
from .marks import JOB_METADATA, PART_METADATA, mark_in

# No provider is known to take less.
LONGEST_NAME = 128
_TAG = "bs1:"  # With the version of the form.
# The key's hash, the digest, the model's hash and the start. A job's part adds its mark, with the key hashed.
_HEAD, _PART = struct.Struct(">8s32s4sI"), struct.Struct(">4s8sHH5IH")
_PACKED = re.compile(rf"(?:\A| ){_TAG}([A-Za-z0-9_-]{{64}}(?:[A-Za-z0-9_-]{{51}})?)\Z")
_HASHED = re.compile(r"sha256:([0-9a-f]{8,64})")
_NO_MODEL = bytes(4)


def stands_for(written: str | None, text: str | None) -> bool:
    """Whether it is that text, or the start of its hash where the text did not fit."""
    hashed = _HASHED.fullmatch(written or "")
    return written == text or bool(hashed and text and _hash(text).hex().startswith(hashed[1]))


def as_name(metadata: Mapping[str, str]) -> str:
    """It starts with as much of the key as fits, for a person who looks in the provider's console."""
    key, model = metadata[KEY_METADATA], metadata.get(MODEL_METADATA)
    digest, start = bytes.fromhex(metadata[DIGEST_METADATA]), int(float(metadata[START_METADATA]))
    packed = _HEAD.pack(_hash(key), digest, _hash(model) if model else _NO_MODEL, start)
    if mark := mark_in(metadata):
        key, job, *numbers, retries = astuple(mark)
        packed += _PART.pack(_hash(key), bytes.fromhex(job), *numbers, min(retries, 0xFFFF))
    tail = _TAG + base64.urlsafe_b64encode(packed).decode().rstrip("=")
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', key)[: LONGEST_NAME - len(tail) - 1]} {tail}"


def in_name(name: object) -> dict[str, str]:
    """What `as_name` kept. It is empty for any other name."""
    if not (isinstance(name, str) and (found := _PACKED.search(name))):
        return {}
    packed = base64.urlsafe_b64decode(found[1] + "==")
    key, digest, model, start = _HEAD.unpack_from(packed)
    metadata = {KEY_METADATA: f"sha256:{key.hex()}", DIGEST_METADATA: digest.hex(), START_METADATA: str(start)}
    if model != _NO_MODEL:
        metadata[MODEL_METADATA] = f"sha256:{model.hex()}"
    if len(packed) > _HEAD.size:
        job_key, job, *numbers = _PART.unpack_from(packed, _HEAD.size)
        metadata[JOB_METADATA] = f"sha256:{job_key.hex()}"
        metadata[PART_METADATA] = "-".join(map(str, [job.hex(), *numbers]))
    return metadata


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
