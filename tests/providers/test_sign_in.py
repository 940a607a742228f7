"""Sign-in with the clouds' own libraries. A default chain always finds explicit credentials here, or is replaced."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import botocore.session
import pytest

from batch_sentinel import UsageError, settings
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.providers.bedrock.storage import bucket_url
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.sandbox.wire import Reply
from batch_sentinel.transport.connection import Cloud

HOUR = 3600
WITH_TOKENS = ["vertex", "azure_openai"]
ALL = ["bedrock", *WITH_TOKENS]
ENTRA_SECRET = "AZURE_LOGIN"


@pytest.fixture
def account(world, name, monkeypatch, tmp_path):
    """It signs in with a JSON secret."""
    if name != "azure_openai":
        return world.account(name)
    account = world.account(name, secret=ENTRA_SECRET)
    issuer = world.sandbox.entra(account, tmp_path / "entra.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "entra.pem"))
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", issuer.authority)
    world.secrets[ENTRA_SECRET] = issuer.secret
    return account


@pytest.fixture
def secret(world, name, account):
    return world.settings["accounts"][name]["secret"]


@pytest.fixture
def machine(world, name, secret, monkeypatch):
    """Gives this process the account's identity, in the variables that the vendor's default chain reads first."""
    members = json.loads(world.secrets[secret])
    if name == "bedrock":
        variables = {"AWS_ACCESS_KEY_ID": members["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": members["SecretAccessKey"]}
    elif name == "vertex":
        Path("key.json").write_text(world.secrets[secret])
        variables = {"GOOGLE_APPLICATION_CREDENTIALS": "key.json"}
    else:
        variables = {f"AZURE_{member.upper()}": value for member, value in members.items()}
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)


def only_finding(world):
    (finding,) = world.check().findings
    return finding.rule, f"{finding.message} {finding.next_step}"


@pytest.mark.parametrize("name", ALL)
def test_identity_signs_in_as_the_machine(world, name, account, secret, machine):
    del world.secrets[secret]
    world.account(name, secret="", identity=True)
    assert world.verify(account.add())


@pytest.mark.parametrize("name", ALL)
def test_a_missing_secret_never_falls_back_on_the_machine(world, account, secret, machine):
    world.openai.add()
    del world.secrets[secret]
    rule, text = only_finding(world)
    assert (rule, secret in text, account.calls) == ("key_missing", True, [])


@pytest.mark.parametrize("name", ["bedrock", "vertex"])
def test_the_machines_identity_alone_makes_no_account(world, account, machine):
    Path(settings.FILE_NAME).unlink()
    with pytest.raises(UsageError, match="There is no key") as caught:
        world.check()
    assert "BEDROCK" not in str(caught.value)


def test_a_machine_without_an_identity(world, monkeypatch):
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda _: None)
    account = world.account("bedrock", secret="", identity=True)
    rule, text = only_finding(world)
    assert (rule, "Give this machine an identity" in text, account.calls) == ("key_missing", True, [])


@pytest.mark.parametrize("name", WITH_TOKENS)
def test_one_token_serves_a_whole_verification(world, account):
    assert world.verify(account.add())
    assert {call.bearer for call in account.calls} == set(account.issuer.issued)
    assert len(account.issuer.issued) == 1 < len(account.calls)


@pytest.mark.parametrize("name", WITH_TOKENS)
def test_a_token_that_is_refused_during_a_long_wait_is_replaced_without_a_failed_poll(world, account):
    reasons = set()
    batch = account.add(Script(age=0, duration=2.5 * HOUR))
    assert world.verify(batch, on_pending=lambda verdict, _: reasons.add(verdict.reason))
    assert (reasons, len(account.issuer.issued)) == ({"still_running"}, 3)


@pytest.mark.parametrize("name", WITH_TOKENS)
def test_a_token_near_its_end_is_replaced_before_it_is_refused(world, account):
    account.issuer.lifetime = 60
    assert world.verify(account.add())
    assert len({call.bearer for call in account.calls}) > 1


def test_aws_keys_that_are_rotated_during_a_wait_are_read_again(world, monkeypatch):
    account = world.account("bedrock", secret="", identity=True)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials")

    def rotate(*_):
        keys = {"AccessKeyId": "ROTATED", "SecretAccessKey": "rotated", "SessionToken": f"session-{world.clock.now()}"}
        account.key = json.dumps(keys)
        names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        lines = (f"{name} = {value}" for name, value in zip(names, keys.values(), strict=True))
        Path("credentials").write_text("\n".join(["[default]", *lines]))

    rotate()
    assert world.verify(account.add(Script(age=0, duration=100)), on_pending=rotate)
    assert len({call.headers["x-amz-security-token"] for call in account.calls}) > 1


@pytest.mark.parametrize("name", WITH_TOKENS)
def test_a_short_outage_of_the_token_service_is_waited_out_and_a_long_one_blames_no_key(world, account):
    account.add()
    account.issuer.replies = [Reply(503)] * 2
    assert world.check().status == "HEALTHY"
    account.issuer.replies = [Reply(503)] * 100
    assert only_finding(world)[0] == "provider_unavailable"


@pytest.mark.parametrize(
    ("name", "member", "access"),
    [
        ("bedrock", "SecretAccessKey", "bedrock:ListModelInvocationJobs"),
        ("vertex", "private_key_id", "aiplatform.batchPredictionJobs.list"),
        ("vertex", "private_key", "key file of a service account"),
        ("azure_openai", "client_secret", "Cognitive Services OpenAI User"),
    ],
)
def test_wrong_credentials_are_rejected_and_never_shown(world, secret, member, access):
    world.secrets[secret] = json.dumps(json.loads(world.secrets[secret]) | {member: "wrong-0123456789"})
    rule, text = only_finding(world)
    assert (rule, access in text, "wrong-0123456789" in text) == ("key_rejected", True, False)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("bedrock", "AKIAPASTED:secret", "does not hold a JSON object"),
        ("bedrock", '{"AccessKeyId": "AKIAPASTED"}', "has no `SecretAccessKey`"),
        ("bedrock", '{"AccessKeyId": "AKIAPASTED\\u00e9", "SecretAccessKey": "x"}', "characters not allowed"),
        ("vertex", "/keys/AKIAPASTED.json", "does not hold a JSON object"),
        ("vertex", '{"type": "external_account", "audience": "AKIAPASTED"}', "needs `identity: true`"),
        ("azure_openai", '{"client_secret": "AKIAPASTED"}', "has no `tenant_id`"),
        ("azure_openai", '{"client_secret": "AKIAPASTED"', "does not hold a JSON object"),
    ],
)
def test_a_secret_of_the_wrong_form_is_named_but_not_quoted(world, account, secret, value, cause):
    world.secrets[secret] = value
    rule, text = only_finding(world)
    assert (rule, cause in text, "AKIAPASTED" in text, account.calls) == ("key_rejected", True, False, [])


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("bedrock", '{{"Credentials": {{"AccessKeyId": "{}", "SecretAccessKey": "{}"}}}}'),
        ("bedrock", '\ufeff{{\r\n "aws_access_key_id": "{}",\r\n "aws_secret_access_key": "{} "\r\n}}\r\n'),
        ("azure_openai", '{{"tenant": "{}", "appId": "{}", "password": "{}", "displayName": "batches"}}'),
        ("azure_openai", '\ufeff{{"tenantId": "{}", "clientId": "{}", "clientSecret": "{}"}}'),
    ],
)
def test_a_secret_may_be_as_the_clouds_tools_print_it(world, account, secret, form):
    world.secrets[secret] = form.format(*json.loads(world.secrets[secret]).values())
    account.add()
    assert world.check().status == "HEALTHY"


@pytest.mark.parametrize("name", WITH_TOKENS)
def test_a_token_that_an_error_quotes_is_masked(world, account, monkeypatch):
    handle = account.handle

    def quoting(call):
        account.fail(Fault(status=400, body=json.dumps({"error": {"message": f"Not {call.bearer}"}}).encode()))
        return handle(call)

    monkeypatch.setitem(world.sandbox._server.mounts, account.base_url.split("/")[3], quoting)
    assert "Not [key]" in only_finding(world)[1]


@pytest.mark.parametrize(
    ("name", "package"),
    [("bedrock", "botocore"), ("vertex", "google-auth requests"), ("azure_openai", "azure-identity")],
)
def test_a_missing_extra_fails_one_account_and_gives_the_command(world, name, account, package, monkeypatch):
    monkeypatch.setitem(sys.modules, f"batch_sentinel.providers.{name}.sign_in", None)
    world.openai.add()
    assert f"pip install {package}." in only_finding(world)[1]
    assert world.check().batches == 1


def test_users_of_other_providers_load_no_cloud_library_or_reader(live_world):
    batch = live_world.openai.add()
    code = "import sys, batch_sentinel as b; b.check(); assert b.verify(sys.argv[1]); print(*sys.modules)"
    environment = live_world.secrets | {"PYTHONPATH": ":".join(sys.path), "XDG_STATE_HOME": str(live_world.folder)}
    loaded = subprocess.check_output([sys.executable, "-c", code, batch.id], env=environment, text=True).split()
    libraries = ("botocore", "google.auth", "azure", "requests", "cryptography", "xml")
    ours = ("providers.bedrock.", "providers.vertex.", "transport.storage", "transport.credentials")
    assert [each for each in loaded if each.startswith(libraries) or any(part in each for part in ours)] == []


@pytest.mark.parametrize(
    ("name", "region", "url"),
    [
        ("bedrock", "eu-west-1", "https://bedrock.eu-west-1.amazonaws.com"),
        ("bedrock", "cn-north-1", "https://bedrock.cn-north-1.amazonaws.com.cn"),
        ("vertex", "us-east5", "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"),
        ("vertex", "eu", "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu"),
        ("vertex", "global", "https://aiplatform.googleapis.com/v1/projects/p/locations/global"),
    ],
)
def test_the_address_follows_from_the_region(name, region, url):
    assert PROVIDERS[name].url_of(Cloud(project="p", region=region), None) == url


def test_a_buckets_name_is_part_of_the_host_only_where_that_is_safe():
    assert bucket_url("acme", "eu-west-1") == "https://acme.s3.eu-west-1.amazonaws.com"
    assert bucket_url("example.com", "eu-west-1") == "https://s3.eu-west-1.amazonaws.com/example.com"


@pytest.mark.parametrize(
    ("name", "api", "storage"),
    [
        ("bedrock", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL"),
        ("bedrock", "AWS_ENDPOINT_URL_BEDROCK", "AWS_ENDPOINT_URL_S3"),
        ("vertex", "GOOGLE_VERTEX_BASE_URL", "STORAGE_EMULATOR_HOST"),
    ],
)
def test_the_sdks_endpoint_variables_are_honoured(world, name, account, api, storage):
    world.secrets |= {api: account.base_url, storage: account.base_url}
    world.account(name, base_url=None)
    (opened,) = settings.load(None, world.secrets).open_accounts(world.secrets)
    assert (opened.base_url.startswith(account.base_url), opened.cloud.storage_url) == (True, account.base_url)
    assert world.verify(account.add())


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("provider: bedrock, identity: true", "needs a `region`"),
        ("provider: bedrock, identity: true, region: example.com/x", "not a valid region"),
        ("provider: bedrock, region: us-east-1", "add `secret`, .*, or `identity: true`"),
        ("provider: bedrock, region: us-east-1, secret: AWS, identity: true", "Remove one of them"),
        ("provider: bedrock, region: us-east-1, secret: AWS, bucket: acme", 'like "s3://acme/batches"'),
        ("provider: bedrock, region: us-east-1, secret: AWS, project: acme", "takes no project"),
        ("provider: vertex, region: us-east5, secret: GCP", "needs a `project`"),
        ("provider: vertex, region: us-east5, secret: GCP, project: a/../b", "not a valid project"),
        ("provider: vertex, region: us-east5, secret: GCP, project: a, role_arn: x", "takes no role_arn"),
        ("provider: openai, identity: true", "takes only a key"),
        ("provider: openai", "add `secret`"),
        ("provider: openai, secret: KEY, region: us-east-1", "takes no region"),
    ],
)
def test_settings_that_could_not_sign_in_are_refused_with_one_cause(entry, complaint):
    with pytest.raises(UsageError, match=complaint) as caught:
        settings.parse(f"version: 1\naccounts:\n  a: {{{entry}}}\n")
    assert str(caught.value).count("accounts.a") == 1


GOOGLE = {"type": "service_account", "private_key": "hidden"}
ENTRA = json.dumps({"tenant_id": "t", "client_id": "c", "client_secret": "hidden"})


@pytest.mark.parametrize(
    ("provider", "value", "hint"),
    [
        ("gemini", json.dumps(GOOGLE), "`provider: vertex`"),
        ("gemini", json.dumps(GOOGLE, indent=2), "`provider: vertex`"),
        ("gemini", base64.b64encode(json.dumps(GOOGLE).encode()).decode(), "`provider: vertex`"),
        ("groq", '{"AccessKeyId": "a", "SecretAccessKey": "hidden"}', "`provider: bedrock`"),
        ("anthropic", "aws_access_key_id=a aws_secret_access_key=hidden", "`provider: bedrock`"),
        ("openai", ENTRA, "`provider: azure_openai`"),
        ("azure_openai", f"'{ENTRA}'", "no quotes around it"),
        ("azure_openai", json.dumps(ENTRA), "no quotes around it"),
        ("mistral", '{"api_key": "hidden"}', "the API key alone"),
        ("xai", "-----BEGIN PRIVATE KEY----- hidden", "the API key alone"),
    ],
)
def test_credentials_are_never_sent_as_an_api_key(world, provider, value, hint):
    account = world.account(provider)
    world.secrets[world.settings["accounts"][provider]["secret"]] = value
    _, text = only_finding(world)
    assert (hint in text, "hidden" in text, account.calls) == (True, False, [])
