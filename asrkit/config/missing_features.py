"""ESPnet1's keys that give away a feature which asrkit lacks, so that a refusal can name it."""

import re

from asrkit.errors import UserError

_KEYS = {
    "a transducer of custom blocks": r"(enc|dec)-block-(arch|repeat)|custom-(enc|dec)-.+",
    "a transducer with auxiliary losses": r"(use-)?(aux-transducer|lm|symm-kl-div)-loss.*",
    "Mask-CTC": r"maskctc-.+",
    "a model with several encoders": r"weights-ctc-(train|dec)|share-ctc|han-.+",
    "the command line of early 2018": r"(train|valid|recog)-feat|recog-label",
}


def refuse_missing_feature(key: str, where: str) -> None:
    for feature, keys in _KEYS.items():
        if re.fullmatch(keys, key.replace("_", "-")):
            cause = f"'{key}' belongs to {feature}, which is not supported"
            raise UserError(cause, where=where, cure="See docs/migration.md.")
