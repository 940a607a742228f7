import httpx
import pytest


def block(kind, length):
    return {"type": kind, "text": {"type": "plain_text", "text": "x" * length}}


def test_a_message_at_the_limits_is_delivered_in_chunks_too(sandbox):
    message = {"text": "hi", "blocks": [block("header", 150)] + [block("section", 3000)] * 49}
    assert httpx.post(sandbox.slack.url, json=message).text == "ok"
    assert httpx.post(sandbox.slack.url, content=iter([b'{"text":', b'"hi"}'])).text == "ok"
    assert sandbox.slack.messages == [message, {"text": "hi"}]


@pytest.mark.parametrize(
    "payload",
    [
        {"content": b'{"text": "a\nb"}'},
        {"json": {}},
        {"json": {"text": "hi", "blocks": [block("section", 1)] * 51}},
        {"json": {"text": "hi", "blocks": [block("section", 3001)]}},
        {"json": {"text": "hi", "blocks": [block("header", 151)]}},
    ],
)
def test_what_slack_refuses_is_refused(sandbox, payload):
    assert httpx.post(sandbox.slack.url, **payload).status_code == 400
    assert sandbox.slack.messages == []


def test_an_outage_hits_one_receiver(sandbox):
    sandbox.slack.status = 500
    assert httpx.post(sandbox.slack.url, json={"text": "hi"}).status_code == 500
    assert httpx.get(sandbox.receiver("heartbeat").url).status_code == 200
    assert (sandbox.slack.messages, [call.method for call in sandbox.receiver("heartbeat").calls]) == ([], ["GET"])
