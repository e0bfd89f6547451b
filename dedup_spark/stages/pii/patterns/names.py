"""Where an English text may name a private person. The model decides what a pattern leaves open."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from dedup_spark.stages.pii.patterns.words import (
    CAPITALISED,
    COMMON,
    ORGANISATION,
    PARTICLE,
    ROLES,
    TITLES,
    WORD_END,
    WORD_START,
    any_of,
    word_set,
)
from dedup_spark.stages.pii.spans import Span

_KIN = word_set(
    """aunt baby boss boyfriend brother child cousin dad daughter father fiance fiancee friend girlfriend granddaughter
    grandfather grandma grandmother grandpa grandson husband kid landlord mom mother mum neighbor neighbour nephew niece
    partner roommate sister son uncle wife"""
)
_PARTIES = word_set(
    """applicant beneficiary borrower cardholder client customer employee guardian guest holder passenger patient
    recipient student tenant"""
)
_FAREWELLS = word_set("best cheers faithfully regards sincerely thanks truly warmly wishes yours")
KEYWORDS = {
    r"(?s).?\w+\W{1,4}(?:(?:am|is|him|her|by|[ms])\W{1,2})?(?:\p{Lu}|m[rs]|dr)": (
        *(" named ", " i m ", " i am ", " this is ", " it s ", " dear ", " hi ", " hello ", " attn ", " goes by "),
        *(f" {word}  " for word in (*_FAREWELLS, "contact")),
        *(f" {party} " for party in _PARTIES),
    ),
    r"(?i)name[\"'*]{0,2} ?[:=?]|(?<=(?:my|his|her|your|the|['’]s) (?:\w{1,8} ?)?)": ("name ",),
    r"(?<=\b[Mm]y(?: \w{2,8}){0,2}) \w+,? (?:\w{2,6} ){0,2}\p{Lu}": tuple(f" {kin} " for kin in _KIN),
    r"(?<=\p{Ll} as(?: an?| my| the)?)": tuple(f" {party} " for party in _PARTIES),
    "": (" call me ", " calls me ", " works at ", " works for ", " is employed "),
}

_OFFICE = (
    r"President|Senator|Sen\.|Rep\.|Representative|Gov\.|Governor|Minister|Secretary|Mayor|Congress(?:wo)?man|Speaker"
    r"|Chancellor|King|Queen|Pope|Justice|Ambassador|Gen\.|Leader"
)
_WORD = (
    r"(?:\p{Lu}\.(?: ?\p{Lu}\.){0,2}|(?<=\p{Ll} )A(?= \p{Lu})"
    rf"|(?=\p{{Lu}})(?!{any_of(COMMON | ROLES)}(?![\w-])){CAPITALISED}{WORD_END}(?!@))"
)
_NAME = rf"{WORD_START}(?=\p{{Lu}}){_WORD}(?:(?: |(?<=\.))(?:{PARTICLE} ){{0,2}}{_WORD}){{0,4}}(?<!\p{{Lu}}\.)"
NAME = regex.compile(_NAME)
PUBLIC = regex.compile(rf"\b(?:{_OFFICE}) ({_NAME})")
"""Someone who is named with a public office."""

_TITLE = rf"(?:{any_of(TITLES)}\.? )?"
_KIND = rf"(?:first|last|full|given|family|middle|maiden|legal|real|sur|contact|{any_of(_PARTIES)})[ _-]?"
_INTRODUCED = regex.compile(
    rf"\b(?i:(?P<own>my (?:{_KIND})?name(?: is|['’]s|\b[^.\n\0]{{0,80}}? (?:it|name) (?:to|as)| to))"
    rf"|(?P<field>(?:{_KIND}|(?<![\w.-] ?))name[\"'*]{{0,2}} ?[:=])"
    rf"|(?P<theirs>(?:his|her) (?:{_KIND})?name (?:is|was))"
    rf"|(?P<yours>your (?:{_KIND})?name(?: is| ?\?(?:\s+\w{{1,12}}:)?))|\w{{2,12}}['’]s name(?: is)?"
    r"|the name\b[^.\n\0]{0,72}? (?:to|as)|the name (?:on|for) [\w ]{2,24}(?:\?(?:\s+\w{1,12}:)?| is)"
    r"|(?<!if )(?:i['’]m|i am)(?!(?: \S{2,20}){0,2} \S{2,20}['’]s)|calls? me|named (?:him|her)"
    r"|(?:hi|hello|hey|morning)[,.!]? (?:this is|it['’]s)|this is(?=(?: \S{2,20}){1,3} (?:from|calling|speaking)\b)"
    rf"|dear|(?<![\w,\"“] ?)(?:hi|hello),?|{any_of(_FAREWELLS)},(?= ?\r?\n)|goes by"
    rf"|(?:{any_of(_PARTIES)}|attn|contact)[\"'*]{{0,2}}:"
    r"|(?:patient|customer|applicant)(?= \S{1,20} (?-i:\p{Lu}))"
    rf"|my (?:(?:great|little|big|older|younger|late|best) ){{0,2}}{any_of(_KIN)}"
    rf"(?:,(?![\"”])| is| (?:is|was) (?:called|named))?)[\s\"'*]{{1,4}}{_TITLE}"
    rf"(?:(?P<name>{_NAME})"
    rf"|(?P<lower>\p{{Ll}}{{2,20}}\b(?: \p{{Ll}}\.(?= \p{{Ll}}{{2}}))?(?: (?!{any_of(COMMON)}\b)\p{{Ll}}{{2,20}}\b)?))"
)
_AFTER_NAME = regex.compile(
    r",? (?:who )?(?:works|is employed) (?:at|for|by) (?:the )?\p{Lu}"
    rf"| as (?:an? |my |the )?{any_of(_PARTIES)}\b"
)
_SMALL_WORD = rf"(?!{any_of(COMMON)}\b)\p{{Ll}}{{2,20}}\b"
_UNCASED = regex.compile(rf"(?m)^\W{{0,4}}({_SMALL_WORD}(?: \p{{Ll}}\.?)? {_SMALL_WORD})(?=[,\n]| <| lives )")
_BEFORE_ADDRESS = regex.compile(r"[\"']?[,:]?\s{0,12}(?:[<(]|&lt;|at )?(?:mailto:)?")
_SENTENCE_END = regex.compile(
    r"(?<=[\w\0)>])(?<!\b(?:\p{Lu}|(?i:mrs?|ms|dr|prof|st|jr|tel|no|inc|ltd)))[.!?][\"”’)]?\s|[。！？]"
)
_INVERTED = regex.compile(rf"{WORD_START}({_WORD}, {_WORD})\"? <\Z")
_ACRONYM = regex.compile(r"\p{Lu}{3}")
_AFTER_TITLE = regex.compile(rf"(?<=\b{any_of(TITLES)}\.? )")
_AS_A_THING = regex.compile(r"(?<=\b(?:at|in|of|on|the|under) )")
_SHORT_GAP = regex.compile(r"[^\n\0\p{Han}]{0,32}\n?\W{0,4}")
# A quotation mark after a key or a bracket opens a string of JSON or code.
_QUOTATION = regex.compile(r"(?r)(?:“|(?<=\n|[\w.][,.:]? |\" \()\"(?=\w))[^\"”\n]*\Z")
_TO_DETAIL = regex.compile(r"(?i)(?:[^\0\n]{0,160}\b(?:he|him|his|she|her)\b)?[^\0\n]{0,40}\n?[^\0\n]{0,16}\0")
_PRONOUN = regex.compile(r"(?i)\b(?:he|him|his|she|her)\b")


class Candidate(NamedTuple):
    start: int
    end: int
    settled: bool = False
    """Whether it is a name whatever the model would say."""

    def shifted(self, offset: int) -> "Candidate":
        return Candidate(self.start + offset, self.end + offset, self.settled)


def _names(text: str, start: int, end: int) -> Iterator[regex.Match[str]]:
    """Those that start in a range, read to their end."""
    return (name for name in NAME.finditer(text, start, end + 80) if name.start() < end)


def _plain(name: str) -> bool:
    return not ORGANISATION.intersection(name.lower().split())


def introduced(text: str) -> Iterator[Candidate]:
    """What is given as someone's name, or is followed by a job or a role."""
    for match in _INTRODUCED.finditer(text, overlapped=True):
        if match["name"] and _plain(match["name"]):
            yield Candidate(match.start("name"), match.end("name"), bool(match["own"] or match["yours"]))
        elif match["lower"] and match["lower"].split()[0] not in COMMON:
            # Where the writer uses capitals, a small word is no name: "His name was added".
            uncased = (match["theirs"] or match["yours"]) and text.islower()
            if match["own"] or uncased or (match["field"] and " " in match["lower"]):
                yield Candidate(*match.span("lower"))
    for cue in _AFTER_NAME.finditer(text):
        names = _names(text, max(0, cue.start() - 48), cue.start())
        yield from (Candidate(*name.span()) for name in names if name.end() == cue.start() and " " in name[0])


def is_reported(text: str, start: int, end: int) -> bool:
    """Whether a name stands in a quotation, in a text that is about its bearer: a speech in the news."""
    if not _QUOTATION.search(text, max(0, start - 300), start):
        return False
    return text.count(text[start:end].split()[-1], max(0, start - 3000), end + 3000) >= 3 and len(text) > 400


def surroundings(text: str, detail: Span) -> tuple[int, int]:
    """The sentence or signature that holds a detail, with the sentence before where a pronoun points to it."""
    floor = max(0, detail.start - 200)
    ends = [end.end() for end in _SENTENCE_END.finditer(text, floor, detail.start)]
    if ends and _PRONOUN.search(text, ends[-1], detail.start):
        start = ends[-2] if len(ends) > 1 else floor
    else:
        start = max([detail.start - 120, floor, *ends])
    stop = _SENTENCE_END.search(text, detail.end, detail.end + 64)
    return start, stop.start() if stop else detail.end + 64


def _owns_mailbox(text: str, name: regex.Match[str], detail: Span) -> bool:
    words = name[0].lower().split()
    if not (detail.label == "EMAIL" and 1 < len(words) < 5) or _ACRONYM.search(name[0]):
        return False
    addressed = name.end() <= detail.start and _BEFORE_ADDRESS.fullmatch(text, name.end(), detail.start)
    return bool(addressed) or all(word in detail.value.partition("@")[0] for word in (words[0], words[-1]))


def _is_tied(text: str, name: regex.Match[str], detail: Span) -> bool:
    """A lone capitalised word is mostly a product or a place, unless a title, a pronoun or nearness marks it out."""
    if " " in name[0] or _AFTER_TITLE.match(text, name.start()):
        return True
    if name.end() > detail.start or _AS_A_THING.match(text, name.start()):
        return False
    gap = text[name.end() : detail.start]
    return bool(_SHORT_GAP.fullmatch(gap) or _PRONOUN.search(gap))


def is_loose(text: str, name: Candidate) -> bool:
    """Whether nothing leads from a name straight to a blanked detail."""
    return not _TO_DETAIL.match(text, name.end)


def beside(text: str, detail: Span) -> list[Candidate]:
    """What could be the name of a detail's owner. The details in `text` are blanked."""
    start, end = surroundings(text, detail)
    if text[start:end].islower() and text[:1000].islower():
        return [Candidate(*name.span(1)) for name in _UNCASED.finditer(text, start, detail.start)]
    names = [name for name in _names(text, start, end) if _plain(name[0]) and not name[0].isupper()]
    if owner := next((name for name in reversed(names) if _owns_mailbox(text, name, detail)), None):
        return [Candidate(owner.start(), owner.end(), True)]
    if inverted := _INVERTED.search(text, start, detail.start) if detail.label == "EMAIL" else None:
        return [Candidate(*inverted.span(1))]
    return [Candidate(*name.span()) for name in names if _is_tied(text, name, detail)]
