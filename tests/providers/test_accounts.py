"""The credentials and headers that are sent to an account, and nowhere else."""

import json
from contextlib import nullcontext

import pytest

from batch_sentinel import UsageError, settings
from batch_sentinel.errors import Failure, ProviderError
from batch_sentinel.model.batch import read_batch_id
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.providers.listing import list_batches
from batch_sentinel.sandbox import Fault, Sandbox, Script

GATEWAY_KEY = "gateway-secret-0123456789"


def opened(world):
    return settings.load(None, world.secrets).open_accounts(world.secrets)[0]


def failed_call(world):
    """The error, and its fix."""
    account = opened(world)
    with pytest.raises(ProviderError) as caught, account.connect(world.clock) as connection:
        account.provider.page(connection, None)
    return caught.value, account.fix_for(caught.value)


@pytest.mark.parametrize(
    ("name", "members", "sent"),
    [
        ("openai", {"project": "p", "organization": "o"}, {"OpenAI-Project": "p", "OpenAI-Organization": "o"}),
        ("anthropic", {"workspace": "wrkspc_1"}, {"anthropic-workspace-id": "wrkspc_1"}),
        *(
            (name, {"headers": {"x-beta": "b", "x-key": {"secret": "GATEWAY"}}}, {"x-beta": "b", "x-key": GATEWAY_KEY})
            for name in PROVIDERS
        ),
    ],
)
def test_the_headers_in_the_settings_go_with_every_call(world, name, members, sent):
    account = world.account(name, **members)
    world.secrets["GATEWAY"], account.required_headers = GATEWAY_KEY, sent
    assert world.verify(account.add(), once=True).verdict == "VERIFIED"
    assert world.check().status == "HEALTHY"


@pytest.mark.parametrize(
    ("name", "variables", "sent"),
    [
        (
            "openai",
            {"OPENAI_PROJECT_ID": "p", "OPENAI_ORG_ID": "o"},
            {"openai-project": "p", "openai-organization": "o"},
        ),
        *(
            (name, {f"{name.upper()}_CUSTOM_HEADERS": "a: b:c\r\n\nno colon\nD:e"}, {"a": "b:c", "d": "e"})
            for name in ("openai", "anthropic", "groq", "together")
        ),
    ],
)
@pytest.mark.parametrize("with_file", [True, False])
def test_the_headers_in_the_sdks_variables_go_with_the_sdks_key(world, name, variables, sent, with_file):
    account = world.account(name)
    account.add()
    account.required_headers = sent
    world.secrets |= variables
    if not with_file:
        world.secrets[f"{name.upper()}_BASE_URL"] = account.base_url
        (world.folder / settings.FILE_NAME).unlink()
    assert world.check().status == "HEALTHY"


def test_the_variables_reach_no_other_key_or_vendor_and_yield_to_the_settings(world):
    own, others = world.account("openai", project="mine"), [world.account("openai", "gateway")]
    others += [world.account("groq"), world.account("azure_openai")]
    world.secrets |= {"OPENAI_PROJECT_ID": "theirs", "OPENAI_CUSTOM_HEADERS": "x-more: 1\nopenai-project: theirs"}
    world.check()
    assert (own.calls[0].headers["openai-project"], own.calls[0].headers["x-more"]) == ("mine", "1")
    assert [{"openai-project", "x-more"} & other.calls[0].headers.keys() for other in others] == [set()] * 3


def test_headers_that_are_meant_for_another_address_are_not_sent(world):
    account = world.anthropic
    world.secrets |= {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_CUSTOM_HEADERS": "x-key: for-the-gateway"}
    world.check()
    assert "x-key" not in account.calls[0].headers


@pytest.mark.parametrize(
    ("account", "address", "refused"),
    [
        ("secret: OPENAI_API_KEY", "http://127.0.0.1:9/v1", True),
        ("secret: OPENAI_API_KEY", "https://api.openai.com/v1/", False),
        ("secret: OPENAI_API_KEY", " ", False),
        ("secret: OWN_KEY", "http://127.0.0.1:9/v1", False),
        ("secret: OPENAI_API_KEY, base_url: 'https://api.openai.com/v1'", "http://127.0.0.1:9/v1", False),
    ],
)
def test_a_gateways_key_does_not_go_to_the_providers_default_address(account, address, refused):
    loaded = settings.parse(f"version: 1\naccounts:\n  main: {{provider: openai, {account}}}")
    environment = {"OPENAI_API_KEY": "a", "OWN_KEY": "b", "OPENAI_BASE_URL": address}
    with pytest.raises(UsageError, match=r"OPENAI_BASE_URL names another .* main") if refused else nullcontext():
        assert loaded.open_accounts(environment)[0].base_url == "https://api.openai.com/v1"


def test_no_header_follows_a_redirect_to_another_origin_and_all_come_back_with_it(world):
    account = world.account("anthropic", workspace="w", headers={"x-key": {"secret": "GATEWAY"}})
    world.secrets |= {"GATEWAY": GATEWAY_KEY, "ANTHROPIC_CUSTOM_HEADERS": "anthropic-beta: b"}
    account.add()
    with Sandbox() as elsewhere:
        stranger = elsewhere.account("openai")
        stranger.fail(Fault(status=302, headers={"Location": f"{account.base_url}/v1/messages/batches"}))
        account.fail(Fault(status=307, headers={"Location": stranger.base_url, "Set-Cookie": "a=b; Path=/"}))
        assert world.check().status == "HEALTHY"
    ours = {"x-api-key", "x-key", "anthropic-beta", "anthropic-workspace-id", "anthropic-version", "cookie"}
    assert [ours & call.headers.keys() for call in (*stranger.calls, account.calls[-1])] == [set(), ours]


@pytest.mark.parametrize(
    ("name", "good", "outranked", "address", "header"),
    [
        ("gemini", "GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "x-goog-api-key"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", None, "ANTHROPIC_BASE_URL", "authorization"),
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "x-api-key"),
        ("azure_openai", "AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "authorization"),
    ],
)
def test_each_credential_variable_makes_an_account(world, name, good, outranked, address, header):
    account = world.sandbox.account(name)
    account.add()
    world.secrets = {good: account.key, address: account.base_url} | ({outranked: "wrong"} if outranked else {})
    assert opened(world).base_url == account.base_url
    assert world.check().status == "HEALTHY"
    assert [each for each, value in account.calls[0].headers.items() if account.key in value] == [header]


def test_a_token_under_another_name_is_marked_as_bearer(world):
    account = world.account("anthropic", "gateway", bearer=True)
    world.check()
    assert (account.calls[0].bearer, "x-api-key" in account.calls[0].headers) == (account.key, False)


def test_a_tokens_file_is_read_for_each_connection(world, tmp_path):
    twin, file = world.sandbox.account("mistral"), tmp_path / "token"
    world.secrets = {"MISTRAL_SA_TOKEN_PATH": str(file), "MISTRAL_API_KEY": "wrong", "MISTRAL_BASE_URL": twin.base_url}
    account = opened(world)
    assert account.base_url == twin.base_url
    assert "MISTRAL_SA_TOKEN_PATH names cannot be read" in str(failed_call(world)[0])
    for twin.key in ("first", "rotated"):
        file.write_text(f"{twin.key}\n")
        with account.connect(world.clock) as connection:
            assert account.provider.page(connection, None).items == []


def test_a_headers_secret_is_in_no_message_and_no_repr(world):
    account = world.account("anthropic", headers={"x-one": {"secret": "GATEWAY"}})
    world.secrets |= {"GATEWAY": f"Bearer {GATEWAY_KEY}", "ANTHROPIC_CUSTOM_HEADERS": "x-two: hunter2"}
    account.fail(Fault(status=400, body=json.dumps({"error": f"No: {GATEWAY_KEY}, hunter2"}).encode()))
    error, _ = failed_call(world)
    assert str(error) == "The provider answered HTTP 400: No: [key], [key]"
    with opened(world).connect(world.clock) as connection:
        shown = repr([opened(world), settings.load(None, {}), vars(error), connection])
    assert [secret for secret in (GATEWAY_KEY, "hunter2", account.key) if secret in shown] == []


def test_a_headers_everyday_value_is_left_alone_in_a_batch(world):
    batch = world.openai.add(Script(metadata={"pipeline": "nightly-reviews"}))
    world.secrets["OPENAI_CUSTOM_HEADERS"] = "x-pipeline: nightly-reviews"
    with opened(world).connect(world.clock) as connection:
        assert PROVIDERS["openai"].retrieve(connection, batch.id)["metadata"] == batch.script.metadata


def test_a_header_that_cannot_be_sent_names_its_variable_and_stops_the_call(world):
    account = world.account("openai", headers={"x-key": {"secret": "GATEWAY"}})
    error, fix = failed_call(world)
    assert (str(error), fix.partition(",")[0]) == ("GATEWAY is empty or not set", "Set GATEWAY")
    world.secrets |= {"GATEWAY": GATEWAY_KEY, "OPENAI_CUSTOM_HEADERS": "x-two: clé"}
    error, fix = failed_call(world)
    assert (str(error), account.calls) == ("OPENAI_CUSTOM_HEADERS has characters not allowed in a header", [])
    assert fix.startswith("Set OPENAI_CUSTOM_HEADERS")


def test_a_missing_header_is_refused_at_once_with_what_to_set(world):
    world.anthropic.required_headers = {"anthropic-workspace-id": "wrkspc_1"}
    error, fix = failed_call(world)
    assert (error.failure, len(world.anthropic.calls)) == (Failure.REFUSED, 1)
    assert "`workspace` or `headers`" in fix
    assert "ANTHROPIC_CUSTOM_HEADERS" in fix
    assert "network" not in repr(world.check())


QUOTA = {"code": 429, "message": "You exceeded your current quota"}
RETRY_INFO = {"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "20s"}]}


@pytest.mark.parametrize(
    ("status", "error", "failure", "calls", "advice"),
    [
        *((status, "No", Failure.REFUSED, 1, "Waiting will not") for status in (400, 405, 412, 413, 422, 451)),
        *((status, "No", Failure.UNAVAILABLE, 4, "network path") for status in (408, 409, 425, 499, 503)),
        (503, "No credit balance service", Failure.UNAVAILABLE, 4, "network path"),
        (400, "Overloaded, try again later", Failure.UNAVAILABLE, 4, "status"),
        (429, "Slow down", Failure.UNAVAILABLE, 4, "Wait for the rate limit"),
        (429, QUOTA | RETRY_INFO | {"status": "RESOURCE_EXHAUSTED"}, Failure.UNAVAILABLE, 4, "Wait for the rate"),
        (429, {"type": "insufficient_quota", "message": "No"}, Failure.REFUSED, 1, "Top up"),
        (402, "No", Failure.REFUSED, 1, "Top up"),
        (400, "Your credit balance is too low", Failure.REFUSED, 1, "Top up"),
        (400, "API key not valid", Failure.KEY_REJECTED, 1, "to a valid OpenAI key"),
        (401, "OpenAI-Project header should match project for API key", Failure.KEY_REJECTED, 1, "OPENAI_PROJECT_ID"),
    ],
)
def test_a_refusal_is_retried_and_advised_on_by_its_cause(world, status, error, failure, calls, advice):
    world.openai.fail(Fault(status=status, body=json.dumps({"error": error}).encode()), times=None)
    found, fix = failed_call(world)
    assert (found.failure, len(world.openai.calls), found.http_status) == (failure, calls, status)
    assert advice in fix


def test_a_delay_in_the_body_is_waited_out(world):
    account, began = world.account("gemini"), world.clock.now()
    account.add()
    account.fail(Fault(status=429, body=json.dumps({"error": QUOTA | RETRY_INFO}).encode()))
    assert (world.check().status, world.clock.now() - began, len(account.calls)) == ("HEALTHY", 20, 2)


@pytest.mark.parametrize("nested", [False, True])
def test_a_list_of_details_shows_the_place_and_the_message_and_not_the_input(world, nested):
    body = {"detail": [{"loc": ["body", "top_k"], "msg": "Extra inputs are not permitted", "input": "Jane Roe"}]}
    world.account("mistral").fail(Fault(status=422, body=json.dumps({"message": body} if nested else body).encode()))
    assert str(failed_call(world)[0]) == "The provider answered HTTP 422: Extra inputs are not permitted (top_k)"


def described(world, batch):
    account = opened(world)
    with account.connect(world.clock) as connection:
        return account.provider.describe(account.provider.retrieve(connection, account.own_id(batch.id)))


@pytest.mark.parametrize("name", sorted(PROVIDERS.keys() - {"anthropic"}))
def test_a_full_queue_is_known_by_its_message(world, name):
    failures = ["Enqueued request limit reached for m", "This line is not valid JSON"]
    batches = [world.account(name).add(Script(ending="failed", error_message=said)) for said in failures]
    assert [described(world, batch).queue_full for batch in batches] == [True, False]


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_batch_is_queued_only_where_the_provider_says_so(world, name):
    batches = [world.account(name).add(Script(phase=phase, duration=None)) for phase in ("queued", "in_progress")]
    assert [described(world, batch).queued for batch in batches] == [
        name in ("gemini", "mistral", "bedrock", "vertex"),
        False,
    ]


@pytest.mark.parametrize("shift", [-900, -10, 0, 0.6, 3600])
def test_the_providers_clock_is_known_from_any_reply(world, shift):
    world.openai.fail(Fault(status=400))
    world.sandbox.shift(shift)
    with opened(world).connect(world.clock) as connection:
        assert connection.skew == 0
        with pytest.raises(ProviderError):
            connection.get_json("/batches")
        assert (connection.skew, connection.now()) == (int(shift), world.clock.now() + int(shift))


@pytest.mark.parametrize("headers", [{"Date": ""}, {"Date": "soon"}, {"Date": "1 Jan 1970 00:00 GMT"}, {"Age": "900"}])
def test_a_missing_odd_or_cached_date_is_ignored(world, headers):
    world.openai.fail(Fault(headers=headers))
    world.sandbox.shift(-900)
    with opened(world).connect(world.clock) as connection:
        connection.get_json("/batches")
        assert connection.skew == 0


@pytest.mark.parametrize("form", ["batches/abc{}", "bGl0ZWxsbQ+/{}==", "arn:aws:bedrock:us-east-1:1:job/a{}"])
def test_a_compatible_servers_ids_are_listed_paged_and_retrieved(world, form):
    batches = [world.openai.add(Script(id=form.format(number))) for number in range(101)]
    with opened(world).connect(world.clock) as connection:
        assert {each.id for each in list_batches(PROVIDERS["openai"], connection, 0)} == {each.id for each in batches}
    assert world.verify(batches[0], once=True).verdict == "VERIFIED"
    assert "%2F" in world.openai.calls[2].target


def test_a_resource_name_is_shortened_only_for_a_provider_that_has_them(world):
    world.account("gemini"), world.account("openai")
    accounts = settings.load(None, {}).open_accounts(world.secrets)
    assert [account.own_id(" batches/abc\n") for account in accounts] == ["abc", "batches/abc"]


@pytest.mark.parametrize(
    "text", ["a b", "a\nb", "a'b", 'a"b', "a{{b}}", "a/../b", "a/.", "..", "/a", "-a", "a?b", "a%2Fb", "$a", "http://a"]
)
def test_an_id_that_could_mean_more_than_an_id_is_refused(text):
    with pytest.raises(UsageError, match="is not a batch id"):
        read_batch_id(text)
