"""botocore and Google's SDKs read and write the sandbox, and we ask for nothing in another way than they do."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import botocore.session
import pytest
from botocore.config import Config

import batch_sentinel
from batch_sentinel import settings
from batch_sentinel.sandbox import Script
from tests.conftest import NO_CLOUD_IDENTITY
from tests.providers.request_lines import MODELS, file_for


class Trial:
    """We read an account and submit to it. The SDK then gets the same account, without what we wrote."""

    def __init__(self, world, provider):
        self.account = account = world.account(provider)
        self.finished, self.file = account.add(), file_for(provider)
        self.finished.shards, account.objects_per_page, account.default_script = 3, 2, Script(duration=None)
        self.ids = sorted([self.finished.id, *(account.add().id for _ in range(100))])
        Path("sent.jsonl").write_bytes(self.finished.request_lines())
        assert world.check().accounts[0].whole
        name = account.arn_of(self.finished.id) if provider == "bedrock" else self.finished.id
        assert world.verify(name, requests="sent.jsonl")
        sent = batch_sentinel.submit(self.file, model=MODELS[provider], secrets=world.secrets, clock=world.clock)
        (opened,) = settings.load(None, {}).open_accounts(world.secrets)
        with opened.connect(world.clock) as connection:
            opened.provider.submission.cancel(connection, name.replace(self.finished.id, sent.batch_id))
        self.created, self.ours, account.calls = account.created.pop(), account.calls, []
        self.ids = sorted([*self.ids, self.created.id])
        account.delete(self.created.input_file_id)

    def differences(self, only_theirs=frozenset(), only_ours=frozenset()):
        """Our calls that the SDK did not make."""
        theirs = self.account.created[0]
        assert (theirs.state().status, theirs.requests()) == ("cancelled", self.created.requests())

        def said(call, batch, ignored):
            # A page ends elsewhere once our job is listed.
            query = sorted((name, name == "pageToken" or call.query[name]) for name in call.query.keys() - ignored)
            body = json.loads(call.body) if call.headers.get("content-type") == "application/json" and call.body else {}
            members = json.dumps({name: body[name] for name in body.keys() - ignored}, sort_keys=True)
            path = call.target.partition("?")[0].replace(batch.id, "ID")
            return repr((call.method, path, query, members, call.headers.get("if-none-match")))

        ours = {said(call, self.created, only_ours) for call in self.ours}
        return ours - {said(call, theirs, only_theirs) for call in self.account.calls}


def test_botocore(world):
    trial = Trial(world, "bedrock")
    account, creation = trial.account, trial.created.creation
    key, secret = json.loads(account.key).values()
    login = {"endpoint_url": account.base_url, "aws_access_key_id": key, "aws_secret_access_key": secret}
    config = Config(s3={"addressing_style": "path", "payload_signing_enabled": True})
    bedrock, s3 = (
        botocore.session.Session().create_client(service, "us-east-1", config=config, **login)
        for service in ("bedrock", "s3")
    )

    def objects(uri):
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket="sandbox", Prefix=uri.removeprefix("s3://sandbox/"))
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    with closing(bedrock), closing(s3):
        order = {"maxResults": 1_000, "sortBy": "CreationTime", "sortOrder": "Descending"}
        listed = bedrock.list_model_invocation_jobs(**order)["invocationJobSummaries"]
        assert sorted(each["jobArn"][-12:] for each in listed) == trial.ids
        job = bedrock.get_model_invocation_job(jobIdentifier=account.arn_of(trial.finished.id))
        assert (job["status"], job["submitTime"].timestamp()) == ("Completed", trial.finished.created_at)
        keys = [each for each in objects(trial.finished.folder) if each.endswith(".jsonl.out")]
        results = b"".join(s3.get_object(Bucket="sandbox", Key=each)["Body"].read() for each in keys)
        assert sorted(results.splitlines()) == sorted(trial.finished.results.splitlines())

        bedrock.list_model_invocation_jobs(**order, nameContains=creation["jobName"].split("-")[-2])
        source = trial.created.input_file_id
        assert objects(source) == []
        content = {"Body": trial.file.read_bytes(), "IfNoneMatch": "*"}
        s3.put_object(Bucket="sandbox", Key=source.removeprefix("s3://sandbox/"), **content)
        bedrock.stop_model_invocation_job(jobIdentifier=bedrock.create_model_invocation_job(**creation)["jobArn"])
        with pytest.raises(bedrock.exceptions.ConflictException):
            bedrock.create_model_invocation_job(**creation | {"clientRequestToken": "another"})
    assert trial.differences() == set()


def test_googles_sdks(world, sdk_python):
    trial = Trial(world, "vertex")
    account, script = trial.account, Path(__file__).with_name("sdk_vertex.py")
    arguments = [account.base_url, account.issuer.issued[-1], trial.finished.id, json.dumps(trial.created.creation)]
    done = subprocess.run(
        [sdk_python, script, *arguments, trial.file],
        env=NO_CLOUD_IDENTITY,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    ids, state, results = json.loads(done.stdout)
    assert (ids, state) == (trial.ids, "JOB_STATE_SUCCEEDED")
    assert sorted(results.encode().splitlines()) == sorted(trial.finished.results.splitlines())
    # google-genai cannot set labels.
    assert trial.differences(only_theirs={"prettyPrint", "projection"}, only_ours={"labels"}) == set()
