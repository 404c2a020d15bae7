"""ESPnet1's keys that give away a feature which asrkit lacks, so that a refusal can name it."""

import re

from asrkit.errors import UserError

_KEYS = {
    "a transducer": r"(enc|dec)-block-(arch|repeat)|custom-(enc|dec)-.+|joint-(dim|activation-type)"
    r"|trans-type|transducer-.+|search-type|score-norm(-transducer)?|nstep|prefix-alpha|u-max"
    r"|max-sym-exp|expansion-(beta|gamma)|softmax-temperature",
    "Mask-CTC": r"maskctc-.+",
    "a model with several encoders": r"weights-ctc-(train|dec)|share-ctc|han-.+",
    "the command line of early 2018": r"(train|valid|recog)-feat|recog-label",
}


def refuse_missing_feature(key: str, where: str) -> None:
    for feature, keys in _KEYS.items():
        if re.fullmatch(keys, key.replace("_", "-")):
            cause = f"'{key}' belongs to {feature}, which is not supported"
            raise UserError(cause, where=where, cure="See docs/migration.md.")
