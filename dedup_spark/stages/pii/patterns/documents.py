"""Passports, driving licences and bank accounts. They have no layout in common, so only a cue gives them away."""

import re
from collections.abc import Iterator

from dedup_spark.stages.pii.spans import Span

KEYWORDS = {
    r"\D{0,40}+\d[\dA-Z -]{3}": (
        *("passport", "driver s lic", "drivers lic", "driver lic", "driving lic", "driverslic", "driverlic"),
        *("account", " acct", " a c ", "routing", "sort code"),
        *("护照", "護照", "通行证", "驾驶证", "驾照", "账号", "帐号", "账户", "帐户"),
    )
}

_NUMBER = r"[ _-]?(?:number|num|no|nr|#)"
_CUES = {
    "PASSPORT": rf"passport(?:{_NUMBER})?|护照|護照|通行证",
    "DRIVER_LICENSE": rf"driv(?:er['’]?s?|ing)[ _]?licen[sc]e(?:{_NUMBER})?|驾驶证|驾照",
    "BANK_ACCOUNT": rf"(?:bank|checking|savings|current|my|our|your|his|her|to|from)[ _]?account(?:{_NUMBER})?"
    rf"|(?:account|routing){_NUMBER}|account(?=[\"']?:| \d{{8}})|\b(?:acct|a/c)(?:{_NUMBER})?"
    r"|sort code|(?:银行|收款)?[账帐][号户]",
}
_CODE = r"(?=[A-Z -]{0,7}\d)(?:[A-Z]{1,3}[ -])?[A-Z0-9]{1,20}+(?:[ -](?=[A-Z]?\d)[A-Z0-9]{2,8}+){0,5}"
_INTRODUCED = re.compile(
    "(?i:" + "|".join(f"(?P<{label}>{cue})" for label, cue in _CUES.items()) + ")"
    rf"(?:[\s:=#.,\"'(*是为号码-]|\b(?:is|was)\b){{0,8}}+({_CODE})(?![a-z%万亿元]|[.,]\d)",
    re.ASCII,
)
_DATE = re.compile(r"(?:19|20)\d\d-(?:[01]\d-[0-3]\d|(?:19|20)\d\d)")


def find(text: str) -> Iterator[Span]:
    for match in _INTRODUCED.finditer(text):
        label = next(label for label in _CUES if match[label])
        code = len(_CUES) + 1
        value = re.sub("[ -]", "", match[code])
        if len(value) >= 6 and sum(map(str.isdigit, value)) >= 4 and not _DATE.fullmatch(match[code]):
            # A number that proves itself as an IBAN, a card or a phone keeps that type.
            yield Span(*match.span(code), label, value, 0.55 if label == "BANK_ACCOUNT" else 0.92)
