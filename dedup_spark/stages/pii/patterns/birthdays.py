"""Dates that are given as a date of birth."""

import re
from collections.abc import Iterator

from dedup_spark.stages.pii.spans import WEAK, Span

KEYWORDS = {
    r"\D{0,64}+\d": ("birth", " born ", " dob ", " d o b ", " bday "),
    "": ("出生", "生日", "生于", "生在", "日生", "月生"),
}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_CHINESE = (
    r"(?:[0-9〇零一二三四五六七八九]{2,4} ?年 ?)?[0-9一二三四五六七八九十]{1,2} ?月"
    r"(?: ?[0-9一二三四五六七八九十]{1,3} ?[日号])?"
)
_DATE = (
    rf"(?:{_YEAR}[-/. ]?[01]\d[-/. ]?[0-3]\d|\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|{_MONTH} {_DAY}(?:,? ?{_YEAR})?"
    rf"|{_DAY}(?: of |[ /-]?){_MONTH}(?:,?[ /-]?{_YEAR})?|{_CHINESE})(?<!\.)(?!\d)"
)
_OWN = (
    r"date[ _]?of[ _]?birth|birth[ _]?date|\bd\.?o\.?b\b\.?|(?:birthday|bday|born)(?=[\"']? ?[:=])"
    r"|\b(?:my|your|his|her) (?:\w{1,12}'s )?(?:birthday|bday)|\b(?:i|she|he|you) w(?:as|ere) born"
    r"|出生(?:日期|年月日?|时间)|生日(?= ?[:是为])|(?:我|本人)出?生[于在]"
)
_BIRTHDAY = re.compile(
    rf"(?:(?:(?P<own>{_OWN})|\bborn|birthday|生日|出?生[于在])(?: in [a-z ,]{{2,30}}?(?= on ))?"
    rf"(?:[\s:=\"'(,*是为-]|\b(?:is|was|on|the|falls)\b){{0,10}}(?P<date>{_DATE}))|(?P<before>{_CHINESE})出?生(?![产效活态])",
    re.IGNORECASE | re.ASCII,
)


def find(text: str) -> Iterator[Span]:
    """A biography also says when someone was born, so a bare "born" counts only beside other details."""
    for match in _BIRTHDAY.finditer(text):
        group = "date" if match["date"] else "before"
        if not re.match(r",? 1[0-8]\d\d", text[match.end() : match.end() + 6]):
            yield Span(*match.span(group), "BIRTHDAY", match[group].lower(), 0.92 if match["own"] else WEAK)
