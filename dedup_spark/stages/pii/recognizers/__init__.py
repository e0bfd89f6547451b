"""The Presidio recognisers. Importing this package loads Presidio, which takes seconds.

They borrow Presidio's checks but not its `PatternRecognizer.analyze`, which skips a pattern that times out and merges
results in quadratic time. The patterns here run in linear time, so they need no time limit.
"""

from dedup_spark.stages.pii.patterns import (
    addresses,
    birthdays,
    chinese_homes,
    chinese_names,
    documents,
    employers,
    homes,
    keys,
)
from dedup_spark.stages.pii.recognizers.base import Recognizer
from dedup_spark.stages.pii.recognizers.identifiers import Card, ChineseId, Iban, Ssn
from dedup_spark.stages.pii.recognizers.internet import Ip
from dedup_spark.stages.pii.recognizers.people import Patterns
from dedup_spark.stages.pii.recognizers.phones import Phone

RECOGNIZERS: dict[str, Recognizer] = {
    "url_secrets": Patterns(addresses.secrets, "SECRET"),
    "private_keys": Patterns(keys.private_keys, "SECRET"),
    "keys": Patterns(keys.find, "SECRET"),
    "emails": Patterns(addresses.emails, "EMAIL"),
    "ibans": Iban(),
    "chinese_ids": ChineseId(),
    "cards": Card(),
    "ssns": Ssn(),
    "phones": Phone(),
    "ips": Ip(),
    "documents": Patterns(documents.find, "PASSPORT", "DRIVER_LICENSE", "BANK_ACCOUNT"),
    "birthdays": Patterns(birthdays.find, "BIRTHDAY"),
    "homes": Patterns(homes.find, "ADDRESS"),
    "chinese_homes": Patterns(chinese_homes.find, "ADDRESS"),
    "employers": Patterns(employers.find, "EMPLOYER"),
    "chinese_names": Patterns(chinese_names.find, "PERSON"),
}
