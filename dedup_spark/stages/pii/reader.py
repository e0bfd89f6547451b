"""One reading of a text: the screen picks passages, the recognisers read them, and details lead to names."""

from dataclasses import dataclass

from dedup_spark.stages.pii import screen
from dedup_spark.stages.pii.patterns import chinese_names, names
from dedup_spark.stages.pii.people import People
from dedup_spark.stages.pii.spans import WEAK, Reach, Span, disjoint

_COMPANY = 100
"""How near to a firm detail a weak one must stand."""


def _analyze(reader: str, passage: str) -> list[Span]:
    from dedup_spark.stages.pii.recognizers import RECOGNIZERS

    return RECOGNIZERS[reader].spans(passage)


@dataclass(frozen=True)
class Reader:
    names: str
    model: tuple[str, str | None]
    screened: bool

    def read(self, text: str, field: str) -> list[Span]:
        """Every value in a view's text. The field's name is read as if it introduced the text."""
        lead = f"{field}:\n" if field else ""
        spans = self._read(lead + text)
        return [span.shifted(-len(lead)) for span in spans if span.start >= len(lead)]

    def _read(self, text: str) -> list[Span]:
        spans: list[Span] = []
        introduced: list[names.Candidate] = []
        for reader, start, end in screen.passages(text, self.screened):
            if reader == "names":
                introduced += (name.shifted(start) for name in names.introduced(text[start:end]))
            elif reader != "chinese_names" or self.names != "none":
                spans += (span.shifted(start) for span in _analyze(reader, text[start:end]))
        if self.names == "private":
            introduced = [name for name in introduced if not names.is_reported(text, name.start, name.end)]
            spans = [span for span in spans if span.label != "PERSON" or not names.is_reported(text, *span[:2])]
        firm = [span for span in spans if span.score > WEAK]
        if self.names == "all":
            firm += [*People(text, self.model).everyone(), *chinese_names.everyone(text)]
        if self.names != "none" and (firm or introduced):
            # A key or a server's address has no owner standing beside it.
            details = disjoint(span for span in firm if span.label not in ("SECRET", "IP", "PERSON"))
            firm += People(text, self.model).private(introduced, details, self.screened)
        if not firm:
            return []
        company = Reach((span[:2] for span in firm if span.label not in ("SECRET", "IP")), _COMPANY)
        return firm + [span for span in spans if span.score <= WEAK and company.touches(span)]
