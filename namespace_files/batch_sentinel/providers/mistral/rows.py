"""Mistral has OpenAI's lines, without a method or a URL. Submission takes the job's model from `body.model`."""

import re

from ..openai.rows import ROWS as OPENAI_ROWS
from ..openai.rows import request_without_url
from ..rows import RowFormat
from ..submission import Json

_MODEL = re.compile(r"[a-z]+[sx]tral[^/]*")


def _suits(body: Json) -> bool:
    return bool(_MODEL.fullmatch(str(body.get("model"))))


ROWS = RowFormat(request=request_without_url, reply=OPENAI_ROWS.reply, suits=_suits)
