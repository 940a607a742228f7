"""Together has OpenAI's lines, without a method or a URL."""

from ..openai.rows import ROWS as OPENAI_ROWS
from ..openai.rows import request_without_url
from ..rows import RowFormat

ROWS = RowFormat(request=request_without_url, reply=OPENAI_ROWS.reply)
