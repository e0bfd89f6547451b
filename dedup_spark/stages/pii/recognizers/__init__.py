"""The Presidio recognisers. Importing this package loads Presidio, which takes seconds.

They borrow Presidio's checks but not its `PatternRecognizer.analyze`, which skips a pattern that times out and merges
results in quadratic time. The patterns here run in linear time, so they need no time limit.
"""

from dedup_spark.stages.pii.recognizers.base import Recognizer
from dedup_spark.stages.pii.recognizers.identifiers import Card, ChineseId, Iban, Ssn
from dedup_spark.stages.pii.recognizers.internet import Email, Ip, Secret
from dedup_spark.stages.pii.recognizers.phones import Phone

RECOGNIZERS: dict[str, Recognizer] = {
    kind.label: kind() for kind in (Secret, Email, Iban, ChineseId, Card, Ssn, Ip, Phone)
}
