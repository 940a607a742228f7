"""Saves the top of a terminal's output, read from stdin, as SVG."""

import io
import re
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

_PARAGRAPHS = 4

if __name__ == "__main__":
    screen = Console(record=True, width=120, file=io.StringIO())
    screen.print(Text.from_ansi("\n\n".join(sys.stdin.read().split("\n\n")[:_PARAGRAPHS])))
    # Without its web fonts, so that showing it fetches nothing.
    picture = re.sub(r"@font-face \{.*?}", "", screen.export_svg(title="batch-sentinel demo"), flags=re.DOTALL)
    Path(sys.argv[1]).write_text(picture, encoding="utf-8")
