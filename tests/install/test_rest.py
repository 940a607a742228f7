"""A wrong address, login or version, and servers in trouble. None of these needs an engine."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from batch_sentinel.clock import VirtualClock
from batch_sentinel.install import checks
from batch_sentinel.install.server import Server
from batch_sentinel.sandbox import wire
from batch_sentinel.transport.kestra import Rest
from lab.loopback import Reply, serve
from lab.processes import free_port
from lab.rest import KestraApi

PASSWORD = "Passw0rd-of-the-test"


@pytest.fixture
def refusal(command, monkeypatch):
    monkeypatch.setenv("KESTRA_USERNAME", "admin@example.com")
    monkeypatch.setenv("KESTRA_PASSWORD", PASSWORD)

    def run(*arguments):
        done = command("deploy", "--json", *arguments)
        assert done.status == 64
        assert PASSWORD not in done.out + done.err
        return done.json["error"]

    return run


@pytest.fixture
def api():
    with KestraApi(SimpleNamespace(version="2.0.0"), username="admin@example.com", password="Another1") as api:
        yield api
        assert api.writes == []


def test_there_is_no_default_address(refusal):
    assert "--url or KESTRA_URL" in refusal()


def test_a_wrong_address_is_named(refusal, api):
    assert "No reply came from http://127.0.0.1" in refusal("--url", f"http://127.0.0.1:{free_port()}")
    assert "without /ui" in refusal("--url", f"{api.url}/ui/main")
    assert "must not contain a login" in refusal("--url", api.url.replace("//", f"//admin:{PASSWORD}@"))


@pytest.mark.parametrize("ending", [" ", "/api/v1", "/api/v1/main/\n"])
def test_an_address_is_taken_as_people_paste_it(refusal, api, ending):
    assert refusal("--url", api.url + ending).startswith(f"{api.url} rejected the login")


def test_trouble_with_tls_names_its_fix(refusal, api, monkeypatch):
    assert "Try http://" in refusal("--url", api.url.replace("http:", "https:"))
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    assert "Check SSL_CERT_FILE" in refusal("--url", api.url)


def test_a_wrong_or_missing_login_names_its_variables(refusal, api, monkeypatch):
    assert "rejected the login (HTTP 401). Check KESTRA_USERNAME and KESTRA_PASSWORD" in refusal("--url", api.url)
    monkeypatch.delenv("KESTRA_PASSWORD")
    assert refusal("--url", api.url).startswith("Set KESTRA_USERNAME")
    monkeypatch.setenv("KESTRA_API_TOKEN", PASSWORD)
    assert "Check KESTRA_API_TOKEN" in refusal("--url", api.url)
    monkeypatch.setenv("KESTRA_API_TOKEN", f"{PASSWORD}\nx")
    assert "contains characters" in refusal("--url", api.url)


@pytest.mark.parametrize("version", ["0.24.3", "1.2.9", "3.0.0"])
def test_an_unsupported_version_is_named(refusal, api, version):
    api.version = version
    assert f"Kestra '{version}' is not supported" in refusal("--url", api.url)


def test_a_login_page_is_not_taken_for_kestra(refusal):
    with serve(lambda _: Reply(200, b"<html>Sign in</html>", "text/html")) as url:
        assert "as Kestra does" in refusal("--url", url)


def test_an_error_that_quotes_the_login_is_masked_and_stays_text(refusal):
    def echo(request):
        return Reply.json({"message": f"\x1b[2J{request.headers['Authorization']} {PASSWORD}"}, 502)

    with serve(echo) as url:
        assert refusal("--url", url).endswith("HTTP 502: [2JBasic [hidden] [hidden].")


def test_a_redirect_is_not_followed(refusal, api, live_world):
    live_world.sandbox._server.mounts["moved"] = lambda _: wire.Reply(307, b"", {"location": api.url})
    assert f"redirects to '{api.url}'" in refusal("--url", f"{live_world.sandbox.url}/moved")
    assert api.calls == []


def test_a_dry_run_sends_no_test_message(refusal, api):
    assert "cannot be part of a --dry-run" in refusal("--url", api.url, "--dry-run", "--check")


@contextmanager
def always_answering(**reply):
    with (
        serve(lambda _: Reply.json({"version": "2.0.0", **reply})) as url,
        Rest.for_terminal(url, {"KESTRA_API_TOKEN": "a-token"}) as rest,
    ):
        yield Server(rest, "company.team")


def test_a_search_that_does_not_show_every_execution_proves_nothing():
    with always_answering(total=1001, results=[]) as server:
        assert server.unended() is None


def test_a_failed_test_message_names_the_secret(monkeypatch):
    monkeypatch.setattr(checks, "_failure", lambda *_: "It broke.")
    chosen = SimpleNamespace(
        accounts={}, kestra=None, slack=SimpleNamespace(secret="PAGES"), pipelines={}, destinations_by_place=dict
    )
    *_, found = checks.run_checks(None, SimpleNamespace(secrets={}, settings=chosen), None)
    assert found.message.startswith("It broke. Set SECRET_PAGES to a working Slack webhook")


def test_without_a_worker_the_checks_wait_once(monkeypatch):
    monkeypatch.setattr(checks, "_POLL_SECONDS", 300)
    with always_answering(id="1", flowId="batch-probe", flowRevision=1, state={"current": "CREATED"}) as server:
        (found,) = checks.run_checks(server, None, VirtualClock(0))
    assert not found.ok
    assert "Check that a worker is running." in found.message
