"""E-mail addresses and the secrets in URLs.

Presidio's own recogniser swallows Han characters, slows down on runs of dots and fetches the list of public suffixes.
"""

import re
from collections.abc import Iterator

from dedup_spark.stages.pii.spans import Span
from dedup_spark.stages.pii.view import ENCODED, MASKED

_HAN = "\u3000-\u303f\u3400-\u9fff\uff00-\uffef"
_IN_URL = rf"""[^ \t-\r"<>`\\{MASKED}{_HAN}]"""
_CREDENTIALS = re.compile(rf":[/{ENCODED}]{{2}}((?:(?![/?]|:{ENCODED}{{2}}){_IN_URL})+)@(?=[\w\[])")
# A template's variable, or a port with an address in the next field.
_NO_PASSWORD = re.compile(r"\$\{|\$[A-Z_]+\Z|\{.*\}\Z|\*+\Z|[0-9]+[,;|']")
_TOKEN = re.compile(r"[\w-]{20,}:?")
# A plain `key` followed by a plain word is a sort key or a search term.
_SECRET_NAME = (
    r"[\w.-]{0,40}(?:token|secret|passw(?:or)?d|signature|credential|sess(?:ion)?_?id"
    r"|(?:api|access|app|secret|private|auth|account|license|subscription)[_-]?key(?:_?id)?)"
    r"|(?:[\w.-]{0,40}[_-])?(?:sig|sign|pwd|pass|auth|jwt|hmac)|key(?!=(?-i:[a-z_]{1,11})(?![\w-]))"
)
_PARAMETER = re.compile(
    rf"[?&;#{ENCODED}](?=[\w.-]{{1,64}}+=)(?:{_SECRET_NAME})=(?![{{*]|\$[{{A-Z]|%[s(])"
    rf"((?:(?![&#'|;)\]}}]){_IN_URL})+)(?<![.,:?])",
    re.IGNORECASE | re.ASCII,
)

_LETTER = r"[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u04ff]"
_WORD = rf"(?:{_LETTER}|_)++"
# Matched against the reversed text before an @, so that text which leads to no address is never read.
# Han counts only where nothing else precedes the @, and only for the length of a name.
_MAILBOX_BACKWARDS = re.compile(
    rf"[.+-]?{_WORD}(?:(?:[.+%-]{{1,2}}|'(?=[oOdD](?![A-Za-z]))){_WORD})*+|(?:(?![箱件是为至到])[\u4e00-\u9fff]){{1,4}}"
)
_LABELS = rf"(?:{_LETTER}(?:{_LETTER}|-){{0,62}}+\.){{1,8}}"
# The second form parts two addresses with nothing between them.
_DOMAIN = re.compile(
    rf"@(?:{_LABELS}(?:xn--[a-z0-9-]{{2,59}}|[a-z]{{2,24}})(?![a-z]|\w{{0,64}}@)"
    rf"|{_LABELS}(?:com|org|net|edu|[a-z]{{2}}))",
    re.IGNORECASE | re.ASCII,
)
# The address of a public list, the id of a message, or the login of a repository.
_NO_MAILBOX = re.compile(
    r"(?:/archives/list/|(?:Discussions-To|List-Post|Message-I[Dd]): <?(?:mailto:)?"
    r"|lore\.kernel\.org/\w+/|git\+ssh://)\Z"
)
_FILE_ENDING = re.compile(
    r"(?:\.(?:png|jpe?g|gif|svg|webp|js|css|jsonl?|parquet|csv|txt|html?|pdf|eml|gz|zst|service|socket|ya?ml))+\Z",
    re.IGNORECASE,
)


def secrets(text: str) -> Iterator[Span]:
    """`user:password` or a long token before a URL's host, and the values of parameters named like secrets."""
    for match in _CREDENTIALS.finditer(text) if "@" in text else ():
        password = match[1].partition(":")[2]
        if (password and not _NO_PASSWORD.match(password)) or _TOKEN.fullmatch(match[1]):
            yield Span(*match.span(1), "SECRET", password or match[1])
    for match in _PARAMETER.finditer(text) if "=" in text else ():
        yield Span(*match.span(1), "SECRET", match[1])


def emails(text: str) -> Iterator[Span]:
    # The password and host of a URL look like an address, but the host is not private.
    hosts = {span.end for span in secrets(text)} if "@" in text else set()
    floor = 0
    for match in _DOMAIN.finditer(text):
        at = match.start()
        domain = _FILE_ENDING.sub("", match[0])
        backwards = _MAILBOX_BACKWARDS.match(text[floor:at][::-1])
        mailbox = backwards[0][::-1] if backwards else ""
        floor = at + 1
        if "." in domain and at not in hosts and mailbox not in ("", "git", "hg"):
            floor = at + len(domain)
            start = at - len(mailbox)
            if not _NO_MAILBOX.search(text, max(0, start - 32), start):
                yield Span(start, floor, "EMAIL", (mailbox + domain).lower())
