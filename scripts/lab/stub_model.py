"""A chat model for OGX to call. The last message picks the outcome: FAIL, SLEEP <seconds>, CUT, or an echo."""

import json
import time
import uuid

from lab.loopback import Reply, Request

NAME = "echo"
ENOUGH_TOKENS = 100  # With this limit, the answer to CUT is whole.


def answer(request: Request) -> Reply:
    if request.method == "GET":
        return Reply.json(
            {"object": "list", "data": [{"id": NAME, "object": "model", "created": 0, "owned_by": "stub"}]}
        )
    body = json.loads(request.body)
    content = body["messages"][-1]["content"]
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    if text == "FAIL":
        error = {"message": "stub refused", "type": "invalid_request_error", "param": None, "code": "stub_refused"}
        return Reply.json({"error": error}, 400)
    if text.startswith("SLEEP "):
        time.sleep(float(text.removeprefix("SLEEP ")))
    cut = text == "CUT" and (body.get("max_tokens") or body.get("max_completion_tokens") or 0) < ENOUGH_TOKENS
    message = {"role": "assistant", "content": text}
    return Reply.json(
        {
            "id": f"chatcmpl-{uuid.uuid4().hex[:12]}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": NAME,
            "choices": [{"index": 0, "finish_reason": "length" if cut else "stop", "message": message}],
            "usage": {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5},
        }
    )
