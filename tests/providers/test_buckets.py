"""Batches whose files are objects in the user's buckets."""

import json
from pathlib import Path
from unittest import mock

import pytest

from batch_sentinel import settings
from batch_sentinel.errors import ProviderError
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.transport import storage

HOUR = 3600


@pytest.fixture(params=["bedrock", "vertex"])
def account(request, world):
    return world.account(request.param)


@pytest.fixture
def connection(world, account):
    (opened,) = settings.load(None, world.secrets).open_accounts(world.secrets)
    with opened.connect(world.clock) as connection:
        yield connection


def counts(world, batch, **options):
    return {name: count for name, count in world.collect(batch, **options).counts.items() if count}


def full_name(account, batch):
    return account.arn_of(batch.id) if hasattr(account, "arn_of") else account.name_of(batch.id)


def test_shards_on_several_pages_are_all_read_and_no_other_jobs_are(world, account):
    account.add(Script(failed=10))
    batch = account.add(Script(requests=50, failed=3))
    batch.shards, account.objects_per_page = 7, 2
    assert counts(world, batch) == {"usable": 47, "errored": 3}


def test_a_shard_that_is_gone_is_missing_and_its_requests_are_not_sent_again(world, account):
    batch = account.add(Script(requests=12))
    batch.shards = 3
    account.delete([uri for uri in account.objects(batch.folder) if "-2." in uri or "_0002" in uri][-1])
    assert counts(world, batch) == {"usable": 8, "missing": 4}
    assert Path("out/retry.jsonl").read_bytes() == b""


def test_a_shard_that_comes_just_after_the_batchs_end_is_awaited(world, account):
    batch = account.add(Script(age=610, requests=12))
    batch.shards = 3
    objects = account.objects(batch.folder)
    account.delete(late := [uri for uri in objects if "-2." in uri or "_0002" in uri][-1])
    with mock.patch.object(world.clock, "sleep", lambda pause: pause > 5 and account.put(late, objects[late].content)):
        assert counts(world, batch) == {"usable": 12}


def test_a_shard_without_a_last_line_end_does_not_run_into_the_next(world, account):
    batch = account.add()
    batch.shards = 2
    for uri, stored in account.objects(batch.folder).items():
        account.put(uri, stored.content.rstrip())
    assert counts(world, batch) == {"usable": 10}


def test_an_interrupted_shard_is_resumed_and_no_other_is_read_again(world, account):
    batch = account.add(Script(requests=40))
    batch.shards = 2
    account.fail(Fault(cut=500), path=r"-1\.jsonl\.out|_0002")
    assert world.verify(batch)
    reads = [call.headers.get("range") for call in account.calls if "output" in call.path]
    assert sorted(reads, key=str) == [None, None, "bytes=500-"]


def test_a_folder_without_results_is_awaited_and_then_never_read_as_no_answers(world, account):
    batch = account.add(Script(age=610))
    account.delete(batch.folder)
    assert world.verify(batch, once=True).verdict == "PENDING"
    world.clock.sleep(HOUR)
    verdict = world.verify(batch, out="out")
    assert (verdict.verdict, "has no result file" in verdict.message) == ("UNVERIFIABLE", True)
    assert not Path("out/retry.jsonl").exists()


def test_a_bucket_that_refuses_is_no_rejected_key_and_names_the_permission(world, account):
    batch = account.add()
    account.denied.add(batch.output_uri)
    verdict = world.verify(batch)
    assert (verdict.verdict, verdict.reason) == ("UNVERIFIABLE", "evidence_unreadable")
    assert "s3:GetObject" in verdict.next_step or "storage.objects.get" in verdict.next_step
    assert world.verify(batch, contract="stopped")
    assert world.check().status == "HEALTHY"


def test_with_the_request_file_the_input_need_not_be_readable(world, account):
    batch = account.add()
    account.denied.add(batch.input_file_id)
    assert "With the request file" in world.verify(batch).next_step
    Path("requests.jsonl").write_bytes(batch.request_lines())
    assert world.verify(batch, requests="requests.jsonl")


def test_an_input_that_was_replaced_after_the_submission_is_not_taken_for_the_requests(world, account):
    batch = account.add()
    account.put(batch.input_file_id, batch.request_lines().replace(b"request-", b"tomorrow-"))
    verdict = world.verify(batch)
    assert (verdict.verdict, verdict.results.ids_checked) == ("VERIFIED", False)


@pytest.mark.parametrize(("name", "uri"), [("bedrock", "s3://sandbox/in/"), ("vertex", "gs://sandbox/in/*.jsonl")])
def test_an_input_of_several_objects(world, name, uri):
    account, folder = world.account(name), uri.removesuffix("*.jsonl")
    batch = account.add(Script(input_file_id=uri, answers={"empty": 1}))
    account.delete(uri)
    lines = batch.request_lines().splitlines(keepends=True)
    for key, content in {"a b+ü.jsonl": lines[:4], "c.jsonl": lines[4:], "notes.txt": [b"Not a request"]}.items():
        account.put(folder + key, b"".join(content), age=2 * HOUR)
    assert counts(world, batch) == {"usable": 9, "empty": 1}
    assert Path("out/retry.jsonl").read_bytes() == lines[0]


@pytest.mark.parametrize(("apart", "rules"), [(60, ["twin_batches"]), (HOUR, [])])
def test_jobs_on_one_object_are_twins_only_if_it_can_hardly_have_been_replaced(world, account, apart, rules):
    for age in (60, 60 + apart):
        account.add(Script(age=age, duration=None, input_file_id=f"{account.settings['bucket']}/today.jsonl"))
    assert [finding.rule for finding in world.check().findings] == rules


def test_a_batch_is_found_by_its_full_name_but_not_by_that_of_another_region(world, account):
    name = full_name(account, batch := account.add())
    assert (world.verify(name).verdict, world.verify(name).batch_id) == ("VERIFIED", batch.id)
    account.calls.clear()
    verdict = world.verify(name.replace(account.settings["region"], "eu-west-9"), timeout=1)
    assert (verdict.verdict, "is in eu-west-9" in verdict.message, account.calls) == ("UNVERIFIABLE", True, [])


def test_a_job_of_the_same_number_in_another_project_is_not_that_batch(world):
    account = world.account("vertex")
    name = account.name_of(account.add().id)
    assert world.verify(name.replace(account.project_number, "sandbox"))
    assert world.verify(name.replace(account.project_number, "other"), timeout=1).verdict == "UNVERIFIABLE"


def test_a_bucket_in_another_region_is_signed_for_that_region(world):
    account = world.account("bedrock")
    account.bucket_regions["sandbox"] = "eu-west-1"
    assert world.verify(account.add())


def test_a_job_without_counts_has_those_of_its_manifest_or_of_its_lines(world):
    account = world.account("bedrock")
    clean, partly_failed = account.add(), account.add(Script(requests=100, failed=5))
    clean.has_counts = partly_failed.has_counts = False
    assert [world.verify(each, contract="succeeded").verdict for each in (clean, partly_failed)] == [
        "VERIFIED",
        "FAILED",
    ]
    assert [(each.batch_id, each.rule) for each in world.check().findings] == [
        (partly_failed.id, "failed_requests_warning")
    ]
    account.delete(clean.folder + "manifest")
    assert world.verify(clean, contract="succeeded").verdict == "UNVERIFIABLE"


def test_rows_that_vertex_exported_twice_count_once(world):
    batch = world.account("vertex").add(Script(ending="cancelled", unrun=3))
    assert counts(world, batch) == {"usable": 7, "cancelled": 3}


def test_results_in_bigquery_are_reported_and_not_taken_for_none(world):
    batch = world.account("vertex").add(Script(patch={"outputInfo": {"bigqueryOutputDataset": "bq://acme.batches"}}))
    verdict = world.verify(batch)
    assert (verdict.verdict, "BigQuery" in verdict.message) == ("UNVERIFIABLE", True)


def test_only_the_buckets_of_the_settings_and_of_the_batch_are_reached(account, connection):
    scheme = connection.storage.scheme
    account.buckets.add("private")
    for uri in (f"{scheme}://private/a", f"{scheme}://sandbox/other", f"{scheme}://sandbox/batches-old/a"):
        account.put(uri, b"{}")
        with pytest.raises(ProviderError, match="Neither the settings nor the batch"):
            connection.storage.list(uri)
        with pytest.raises(ProviderError, match="Neither the settings nor the batch"):
            next(connection.storage.read(uri))
    assert account.calls == []


@pytest.mark.parametrize("uri", ["http://127.0.0.1:9/a", "{}://127.0.0.1:9/a", "{}://a@127.0.0.1/a", "{}://../a"])
def test_a_location_that_is_no_bucket_is_not_called(world, account, uri):
    batch = account.add()
    batch.output_uri = uri.format(batch.scheme)
    verdict = world.verify(batch, timeout=1)
    assert (verdict.verdict, "is not of the form" in verdict.message) == ("UNVERIFIABLE", True)


def test_a_listing_past_the_limit_is_refused(world, account, monkeypatch):
    monkeypatch.setattr(storage, "MAX_OBJECTS", 3)
    batch = account.add()
    batch.shards = 5
    with pytest.raises(ProviderError, match="more than the limit of 3 objects"):
        world.collect(batch)


@pytest.mark.parametrize("fault", [Fault(), Fault(drop="after"), Fault(drop="before"), Fault(status=503)])
def test_a_write_can_be_repeated_and_never_replaces_an_object(account, connection, fault):
    account.fail(fault, path=r"/batches/a/b|uploadType")
    lines = [json.dumps({"n": number}).encode() + b"\n" for number in range(3)]
    uri = connection.storage.write("a/b.jsonl", lambda: lines)
    assert connection.storage.write("a/b.jsonl", lambda: lines) == uri == f"{account.settings['bucket']}/a/b.jsonl"
    with pytest.raises(ProviderError, match="already exists with other content"):
        connection.storage.write("a/b.jsonl", lambda: lines[::-1])
    assert account.objects(uri)[uri].content == b"".join(lines)


def test_a_write_that_is_denied_names_the_permission(account, connection):
    account.fail(Fault(status=403), path=r"/batches/a|uploadType", times=None)
    with pytest.raises(ProviderError, match=r"Writing needs (s3:PutObject|storage\.objects\.create)"):
        connection.storage.write("a.jsonl", lambda: [b"{}\n"])
