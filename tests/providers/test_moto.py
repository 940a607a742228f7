"""Our S3 calls against moto, a server that we did not write, with its checks of signatures and policies on."""

import json
import os
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import botocore.session
import httpx
import pytest

from batch_sentinel import settings
from batch_sentinel.errors import ProviderError
from batch_sentinel.sandbox import Script
from batch_sentinel.transport.connection import Bookmark
from lab.processes import free_port, kill_group, poll
from tests.providers.environments import python_with

# With the actions that docs/clouds.md asks for.
POLICY = {
    "Version": "2012-10-17",
    "Statement": [{"Effect": "Allow", "Action": ["s3:ListBucket", "s3:GetObject", "s3:PutObject"], "Resource": "*"}],
}


class Moto:
    def __init__(self, url):
        self.url = url
        iam = self.client("iam", "setup", "setup")
        iam.create_user(UserName="batches")
        iam.put_user_policy(UserName="batches", PolicyName="batches", PolicyDocument=json.dumps(POLICY))
        made = iam.create_access_key(UserName="batches")["AccessKey"]
        self.keys = {name: made[name] for name in ("AccessKeyId", "SecretAccessKey")}
        self.s3 = self.client("s3", *self.keys.values())
        self.s3.create_bucket(Bucket="sandbox")
        httpx.post(f"{url}/moto-api/reset-auth", content=b"0", trust_env=False).raise_for_status()

    def client(self, service, key, secret):
        login = {"aws_access_key_id": key, "aws_secret_access_key": secret}
        return botocore.session.Session().create_client(service, "us-east-1", endpoint_url=self.url, **login)


@pytest.fixture(scope="module")
def moto():
    url = f"http://127.0.0.1:{(port := free_port())}"
    server = subprocess.Popen(
        [python_with("moto", "moto-requirements.txt"), "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)],
        env={"AWS_EC2_METADATA_DISABLED": "true", "HOME": os.devnull, "MOTO_S3_DEFAULT_MAX_KEYS": "2"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def is_up():
        assert server.poll() is None, "moto did not start"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/moto-api/", trust_env=False).is_success

    try:
        poll(is_up, seconds=90)
        yield Moto(url)
    finally:
        kill_group(server)


@pytest.fixture
def account(live_world, moto):
    """The sandbox plays Bedrock, and moto plays S3."""
    account = live_world.account("bedrock")
    account.key = json.dumps(moto.keys)
    live_world.secrets |= {"BEDROCK_API_KEY": account.key, "AWS_ENDPOINT_URL_S3": moto.url}
    return account


def connect(world):
    return settings.load(None, world.secrets).open_accounts(world.secrets)[0].connect(world.clock)


def unlisted(storage):
    """So that a write gets as far as its own call, as when the object appears after the listing."""
    return mock.patch.object(storage, "list", return_value=[])


def test_shards_on_several_pages_are_collected(live_world, account, moto):
    batch = account.add(Script(requests=30, failed=2, age=0, duration=0))
    batch.shards = 5
    for uri, stored in account.objects("s3://sandbox/").items():
        moto.s3.put_object(Bucket="sandbox", Key=uri.removeprefix("s3://sandbox/"), Body=stored.content)
    assert moto.s3.list_objects_v2(Bucket="sandbox")["IsTruncated"]
    Path("requests.jsonl").write_bytes(batch.request_lines())
    counts = live_world.collect(batch, requests="requests.jsonl").counts
    assert (counts["usable"], counts["errored"], counts["missing"]) == (28, 2, 0)
    assert [call.path for call in account.calls if "model-invocation" not in call.path] == []


@pytest.mark.parametrize("name", ["plain.jsonl", "a b/ü (1).jsonl"])
def test_an_object_is_written_once_and_read_from_any_byte(live_world, account, moto, name):
    content = b'{"a": 1}\n' * 20_000
    with connect(live_world) as connection:
        storage, bookmark = connection.storage, Bookmark()
        uri = storage.write(name, lambda: [content[:100], content[100:]])
        assert storage.write(name, lambda: [content]) == uri
        with pytest.raises(ProviderError, match="already exists with other content"), unlisted(storage):
            storage.write(name, lambda: [b"{}\n"])
        assert [(each.uri, each.size) for each in storage.list(uri)] == [(uri, len(content))]
        assert b"".join(storage.read(uri, bookmark)) == content
        bookmark.received = 1_000
        assert b"".join(storage.read(uri, bookmark)) == content[1_000:]
    assert moto.s3.get_object(Bucket="sandbox", Key=f"batches/{name}")["Body"].read() == content


def test_a_wrong_secret_is_refused_so_signatures_are_checked(live_world, account, moto):
    live_world.secrets["BEDROCK_API_KEY"] = json.dumps(moto.keys | {"SecretAccessKey": "another-secret-key"})
    with connect(live_world) as connection:
        storage, refused = connection.storage, partial(pytest.raises, ProviderError, match="signature we calculated")
        with refused():
            storage.list("s3://sandbox/batches/")
        with refused():
            next(storage.read("s3://sandbox/batches/plain.jsonl"))
        with refused(), unlisted(storage):
            storage.write("refused.jsonl", lambda: [b"{}\n"])
