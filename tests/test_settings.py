import pytest

from batch_sentinel import UsageError, settings, shipped

GOOD = """\
version: 1
accounts:
  first: {provider: openai, secret: KEY}
  second:
    provider: anthropic
    secret: OTHER
"""


def load(content, tmp_path):
    path = tmp_path / "s.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return settings.load(path, {})


@pytest.mark.parametrize(
    "saved", [b"\xef\xbb\xbf" + GOOD.encode(), GOOD.replace("\n", "\r\n"), GOOD.strip(), f"---\n\n{GOOD}\n# é\n\n"]
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved, tmp_path):
    assert load(saved, tmp_path) == load(GOOD, tmp_path)


def pipeline(text):
    return f"{GOOD}pipelines:\n  night: {text}\n"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (GOOD.encode("utf-16"), "is not UTF-8 text"),
        ("", "must contain keys and values"),
        (GOOD.replace("    secret", "\tsecret"), r":6: this is not valid YAML.*not tabs"),
        (GOOD.replace("version: 1\n", ""), "the key 'version' is missing"),
        (GOOD.replace("version: 1", "version: 2"), r":1: version: "),
        (GOOD + "slak: {secret: S}\n", r":7: slak: this key is unknown"),
        (GOOD + "    base: x\n", r":7: accounts.second.base: this key is unknown"),
        (GOOD.replace("OTHER", "5"), r":6: accounts.second.secret: Expected `str`"),
        (GOOD.replace("second", "first"), r":4: the key 'first' is repeated"),
        (GOOD.replace("anthropic", "antropic"), r":5: accounts.second.provider: .*Did you mean 'anthropic'"),
        (GOOD + "    base_url: localhost:8000\n", r":7: accounts.second.base_url: this is not an address"),
        (GOOD + "    webhook: {secret: W}\n", "does not accept webhook events from anthropic"),
        (GOOD.replace("KEY", "&a KEY").replace("OTHER", "*a"), r":6: YAML aliases are not supported"),
        (GOOD.replace("OTHER", "{{ secret('X') }}"), r":6: a key must be plain text"),
        (GOOD + "    project: p\n", r":7: accounts.second.project: Anthropic takes no project.*`workspace`"),
        (GOOD + '    workspace: "a\\nb"\n', r":7: accounts.second.workspace: .*one line of ASCII"),
        (GOOD + "    headers: {a b: c}\n", r":7: accounts.second.headers: a header's name"),
        (GOOD + "    headers: {Content-Length: '5'}\n", "differs from call to call"),
        (GOOD + "    headers: {Authorization: Bearer abc}\n", r"headers.Authorization: give the name of a secret"),
        (GOOD + "    headers: {x-key: {secret: abc}}\n", r"headers.x-key.secret: give the secret's name"),
        (GOOD + "schedule: hourly\n", r":7: schedule: this is not a cron expression"),
        (GOOD + "schedule: 61 * * * *\n", "not a cron expression"),
        ("version: 1\naccounts: {}\n", r":2: accounts: "),
        ("a: " + "[" * 50 + "]" * 50, "nests deeper than"),
        ("#" * 1_000_001, "larger than the limit"),
        (pipeline("{collect_within_hours: 0}"), "collect_within_hours"),
        (pipeline("{match: {account: third}}"), "there is no account 'third'"),
        (pipeline("{match: {account: second, metadata: {a: b}}}"), r":8: .*shows no metadata"),
        (pipeline("{match: {account: first}, warning_failed_request_pct: 20}"), r"\(20\) is above"),
        (pipeline("{match: {account: first}, ignore: true, stall_hours: 3}"), "has no other settings"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_settings_are_refused_with_the_place_and_the_cause(content, complaint, tmp_path):
    with pytest.raises(UsageError, match=complaint) as refusal:
        load(content, tmp_path)
    assert "s.yaml" in str(refusal.value)


def test_a_key_or_password_pasted_into_the_settings_is_refused_and_not_repeated(tmp_path):
    with pytest.raises(UsageError) as refusal:
        load(GOOD.replace("KEY", "sk-proj-abc123") + "    base_url: http://me:hunter2@127.0.0.1\n", tmp_path)
    assert len(str(refusal.value).split("\n")) == 2
    assert "abc123" not in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_without_a_file_each_key_in_the_environment_is_an_account():
    environment = {"OPENAI_API_KEY": "a\n", "ANTHROPIC_API_KEY": " ", "OPENAI_BASE_URL": "http://127.0.0.1:9/v1"}
    (account,) = settings.load(None, environment).open_accounts(environment)
    assert (account.name, account.base_url, account.key) == ("openai", "http://127.0.0.1:9/v1", "a")
    assert "key" not in repr(account)


def test_with_neither_file_nor_key_the_message_names_both():
    with pytest.raises(UsageError, match=r"no batch-sentinel\.yaml\. Set OPENAI_API_KEY"):
        settings.load(None, {})


def test_the_shipped_settings_have_one_openai_account_and_no_schedule():
    loaded = settings.load(shipped.SETTINGS, {})
    assert (list(loaded.accounts), loaded.schedule) == (["openai"], None)


def test_a_file_with_the_other_suffix_is_not_passed_over(tmp_path):
    (tmp_path / "batch-sentinel.yml").write_text(GOOD)
    with pytest.raises(UsageError, match=r"Rename batch-sentinel\.yml"):
        settings.load(None, {"OPENAI_API_KEY": "a", "OPENAI_BASE_URL": "http://127.0.0.1:9"})


def test_every_unknown_key_is_named_at_once(tmp_path):
    with pytest.raises(UsageError) as refusal:
        load(GOOD + "    base: x\nslak: 1\nstall_hours: x\n", tmp_path)
    named = [line.split(": ")[1] for line in str(refusal.value).split("\n")]
    assert named == ["accounts.second.base", "slak", "stall_hours"]
