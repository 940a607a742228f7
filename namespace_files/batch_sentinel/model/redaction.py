"""Providers' error messages can quote the request. This module redacts them. rejected.jsonl keeps the full text."""

import html
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from urllib.parse import unquote

from msgspec.json import encode

from ..text import one_line
from .decoding import ANY_JSON, UNDECODABLE, decode

# Words that are safe to show. Add none that could reveal anything about a person.
_WORDS = """
a about above accept accepted access account active after again against all allowed allows already also alternate an
and another any api appear are argument arguments array as assistant at attempt attempts audio authentication
authorized available bad balance base64 batch batches be because been before being below between billing block blocked
blocks body boolean both but by bytes cache call calls can cancel canceled cancelled cannot cap capacity characters
check choice choices client code compilation compile compiled complete completed completion completions complex
concurrent config configuration configured connect connection console contact contain contains content contents context
control could couldn create credit credits current currently custom daily data day deadline decode decommissioned
default defined definition denied depleted deployment deprecated details did didn dimension dimensions disabled do does
doesn don download downloading due duplicate during each effort either embedding embeddings empty enabled encoding
encountered end endpoint enqueued ensure enum error errors exceed exceeded exceeding exceeds exhausted exist exists
expected expired extra fail failed failure false few fewer field fields file files filter filtered final find finish
first flagged following for forbidden format found from full function functions funds gateway gave generate generating
generation given go got grammar greater had has have header high hour hours how however http id ids if image images in
incorrect index information input inputs instead insufficient integer internal into invalid is isn issue issues it item
items its json jsonl key keys large larger last later least length less limit limited limits line lines list load
logprobs long longer low lower make malformed management many match max maximum may media message messages metadata
method min minimum minute mismatch missing mode model models moderation modify monthly more most must n name need needs
new no non none not null number object occurred of on once one only operation or organization other our out output
overloaded p param parameter parameters params parse parseable parsing part parts payload pending per performance
permission permissions permitted persists plan plans please policy post potentially prepayment process processed
processing progress project prompt prompts properties property provide provided provider purchase queue quota range
rate reached read reason reasoning received reduce reference region rejected remove repeated request requested requests
require required requires resource response responses result resulted results retry role rpm run running s safety same
schema schemas seconds see send sent server servers service set should simplify single size slow small so some
something sorry specified spend spending start status stop stream strict string such supplied support supported
supports system t temperature temporarily text than that the their there these thinking this those time timed timeout
to token tokens too tool tools top total tpm triggering true try turn type types unable unavailable unexpected unique
unknown unrecognized unsupported up upgrade upload upstream url usage use used user using valid validating validation
value values version violating wait was wasn we went were when which while whitespace will window with within without
workspace would wrong you your
answer generated produced reply returned said wrote
"""
USUAL_WORDS = frozenset(_WORDS.split())

# The name of a model or a parameter stays, since it is often the whole diagnosis. Any other quotation ends the
# message: quoted text can hold quotes itself, so its end cannot be found.
_NAME = r"""(?P<name>\b(?:model|parameter|[Ii]nvalid|[Uu]se):? (?P<quote>['"`])[\w.:/\[\]-]{1,64}(?P=quote))"""
# Without quotes, a request's text can still follow a label such as "prompt:".
_AFTER_LABEL = r"|(?i:(?<=prompt:)|(?<=content:)|(?<=input:)|(?<=text:))"
_QUOTATION = re.compile(
    _NAME + _AFTER_LABEL + r"""|\B'|'\B|["`{\u2018\u201c\u00ab]|(?<!\w)\[|\b(?:https?://|data:|input_value=)"""
)
_WORD = r"""(?P<word>\B(?P<mark>['"`])[\w./-]{1,32}(?P=mark)\B|\[[\w./-]{1,32}\])"""
_QUOTATION_OF_WORDS = re.compile(f"{_WORD}|{_QUOTATION.pattern}")
# Those two are slow. Whatever they match has one of these marks, at most so many characters after its start.
_MARK, _LONGEST_LEAD = re.compile(r"""['"`{\u2018\u201c\u00ab[:=]"""), 16
# Gateways wrap the real error in a printed dict.
_INNER_MESSAGE = re.compile(r"""\{(['"])error\1: \{\1message\1: ['"]""")

_PATH = re.compile(r"[A-Za-z_]\w{0,63}(\.\w{1,64}|\.?\[\d{1,6}\]){0,12}", re.ASCII)
_UNITS = (
    r"(?:(?:enqueued|input|output) )?(?:tokens?|requests?|bytes|characters|items|inputs|images|pixels|lines|maximum"
    r"|[KMG]i?B|ms|s|seconds?|minutes?|hours?|days?|in the (?:messages|completion))\b"
)
_NUMBER = r"\d[\d,.]{0,14}[KMB]?"
# Names and numbers that belong to the diagnosis, recognised by the text around them.
_DIAGNOSIS = re.compile(
    r"\b(?:file|org|batch|msgbatch|req|proj|wrkspc)[-_][\w-]{1,80}"
    r"|\b(?:[Mm]odel|deployment):? ['\"`]?[a-z][\w.:-]*[-/.\d][\w./:-]*"
    r"|\bfor [a-z]+-(?=[\w.-]*\d)[\w.-]+"
    r"|\b(?:parameter|argument supplied|argument|field|[Uu]se):? ['\"`][a-z_][\w.\[\]]*['\"`]"
    rf"|\b{_NUMBER} ?{_UNITS}"
    rf"|(?:\b(?:Limit|Used|Requested|line|Line|HTTP|Error code|at (?:most|least)|than|limit of|length):?|[<>]=?)"
    rf" {_NUMBER}"
    r"|(?<=[a-z])\.\d{1,4}(?=[.:])|\[\d{1,4}\]"
)
# An error about the model's answer may repeat it, and there is no copy of that answer to search.
_ABOUT_AN_ANSWER = re.compile(
    r"(?i)\b(?:output|answer|reply|completion|generat(?:ed|ion)|pars(?:e|ing)|tool call|function call)\b"
    r"(?! (?:tokens?|file|window))|\b(?:model|assistant)(?:'s)? (?:response|said|wrote|returned|produced|responded)"
    r"|\b(?:response|json|schema|arguments|got|received|returned)\b[^.:]*:"
)
_BACKSLASHED = re.compile(r"(?:\\+u[0-9a-fA-F]{4})+")
_OTHER_ESCAPE = re.compile(r"\\(?:[xU0-3][0-9a-fA-F]{2}|u)")
_ESCAPED_ASCII = re.compile(rb"\\u00[0-7]")
_LETTERS = re.compile(r"[^\W_]+")
_ASCII_BYTES = bytes(range(128))
_ASCII = frozenset(_ASCII_BYTES.decode())
_MAX_SUSPECTS = 48  # Each costs a search of the requests. The rest of the message is left out.
_PHRASE_WORDS = 4
_BLOCK_BYTES = 2**18


def parameter_path(value: object) -> str | None:
    """The value, if it is only names and indexes, as in `messages[0].content`."""
    return value if isinstance(value, str) and _PATH.fullmatch(value) else None


def names_a_message(member: str) -> bool:
    """Whether this member of a batch may hold an error's text. A `num_error` is a count, even as a string."""
    return member.endswith(("message", "error", "errors")) and not member.startswith("num_")


def screened(messages: Sequence[str], requests: Iterable[bytes] | None) -> list[str]:
    """Each message, truncated where it may start to quote a request.

    Without the request lines, that is at the first word that providers do not use in their errors. So it is
    where a search of them proves nothing: in a message that has escapes, or that may quote an answer.
    """
    plain = [_without_escapes(message) for message in messages]
    unsearchable = [
        requests is None or each != given or _OTHER_ESCAPE.search(each) or _ABOUT_AN_ANSWER.search(each)
        for each, given in zip(plain, messages, strict=True)
    ]
    messages = [
        _up_to(each, next(_unusual_words(each), (len(each), ""))[0]) if cautious else each
        for each, cautious in zip(map(without_lines, plain), unsearchable, strict=True)
    ]
    if requests is None:
        return messages
    suspects = [sorted([*_unusual_words(each), *_phrases(each)]) for each in messages]
    ends = [
        found[_MAX_SUSPECTS][0] if len(found) > _MAX_SUSPECTS else len(each)
        for each, found in zip(messages, suspects, strict=True)
    ]
    only_ascii = all(words.isascii() for found in suspects for _, words in found)
    # A phrase cannot be in a text that lacks one of its words, and each word is searched for anyway.
    clues = {
        words: max((each for _, each in found if each != words and each in words), key=len, default=words)
        for found in (each[:_MAX_SUSPECTS] for each in suspects)
        for _, words in found
    }
    for text in _lower_case_blocks(requests, only_ascii) if any(suspects) else ():
        has = cache(text.__contains__)
        # This rules out a script that the requests do not use, without a search for each suspect.
        characters = _ASCII if only_ascii else _ASCII | set(text.encode().translate(None, _ASCII_BYTES).decode())
        for index, found in enumerate(suspects):
            open_suspects = found[: bisect(found, (ends[index], ""))]
            possible = (pair for pair in open_suspects if characters.issuperset(pair[1]))
            quoted = (start for start, words in possible if has(clues[words]) and has(words))
            ends[index] = next(quoted, ends[index])
    return list(map(_up_to, messages, ends))


def _without_escapes(message: str) -> str:
    def characters(escapes: re.Match[str]) -> str:
        return bytes.fromhex(re.sub(r"\\+u", "", escapes[0])).decode("utf-16-be", "replace")

    return _BACKSLASHED.sub(characters, html.unescape(unquote(message)))


def _up_to(message: str, end: int) -> str:
    return message if end >= len(message) else message[:end].rstrip("'\"`([%\\") + "…"


def _unusual_words(message: str) -> Iterator[tuple[int, str]]:
    """Each with its offset. Scripts without spaces are taken three characters at a time."""
    for word in _LETTERS.finditer(_DIAGNOSIS.sub(lambda found: " " * len(found[0]), message)):
        if (text := word[0].lower()) not in USUAL_WORDS:
            starts = range(max(len(text) - 2, 1)) if max(text) > "\u0e00" else None
            yield from ((word.start() + at, text[at : at + 3]) for at in starts) if starts else [(word.start(), text)]


def _phrases(message: str) -> Iterator[tuple[int, str]]:
    """A quotation can also consist only of usual words."""
    words = list(re.finditer(r"\S+", message))
    for first, last in zip(words[::2], words[_PHRASE_WORDS - 1 :: 2], strict=False):
        yield first.start(), message[first.start() : last.end()].lower().rstrip(".,;:…")


def _lower_case_blocks(lines: Iterable[bytes], only_ascii: bool) -> Iterator[str]:
    """To search only for ASCII, the rest need not be decoded, which is most of the cost."""

    def text_of(block: list[bytes]) -> str:
        joined = b"".join(block)
        if _ESCAPED_ASCII.search(joined) if only_ascii else b"\\u" in joined:
            joined = b"".join(_unescaped(line) if b"\\u" in line else line for line in block)
        return joined.lower().decode("latin-1") if only_ascii else joined.decode(errors="replace").lower()

    block, size = [], 0
    for line in lines:
        block.append(line)
        if (size := size + len(line)) > _BLOCK_BYTES:
            yield text_of(block)
            block, size = [], 0
    yield text_of(block)


def _unescaped(line: bytes) -> bytes:
    try:
        return encode(decode(ANY_JSON, line))
    except UNDECODABLE:
        return line


def without_quotations(message: str) -> str:
    return _cut(message, _QUOTATION)


def without_lines(message: str) -> str:
    """Redacts a message about a whole file. A single quoted word stays, because it may identify the bad line."""
    return _cut(message, _QUOTATION_OF_WORDS)


def _cut(message: str, quotations: re.Pattern[str]) -> str:
    message = _INNER_MESSAGE.sub("", one_line(message), count=1)
    if not (mark := _MARK.search(message)):
        return message
    found = quotations.finditer(message, max(mark.start() - _LONGEST_LEAD, 0))
    quotation = next((match for match in found if match.lastgroup is None), None)
    return message[: quotation.start()] + "…" if quotation else message
