"""Gather a set's features, speakers and tokens in ESPnet1's data.json.

An utterance with an empty transcript is kept, as an example of no speech. A directory without
text gives entries without output.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import Transcript, Utterance, write_data_json
from asrkit.formats.datadir import read_labels
from asrkit.formats.tables import read_table
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.tokenizers import Tokenizer, UnitOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("Holds text and utt2spk, where there are any.")
    dict: Path = positional("The dictionary.")
    data_json: Path = positional("The file to write.")
    feat: Path | None = option(None, "The features; DATA_DIR/feats.scp if not given.")


OPTIONS = (Arguments, UnitOptions)


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    scp = arguments.feat or arguments.data_dir / "feats.scp"
    if not arguments.data_dir.is_dir():
        raise UserError("there is no such directory", where=arguments.data_dir)
    locations, vocabulary = read_table(scp), Vocabulary.read(arguments.dict)
    speakers, texts = read_labels(arguments.data_dir, scp, locations)
    transcripts = _tokenize(texts or {}, tokenizer, vocabulary, arguments.data_dir / "text")
    utterances = []
    for name, location in locations.items():
        frames, dimension = read_matrix(location).shape
        utterances.append(
            Utterance(name, speakers[name], location, frames, dimension, transcripts.get(name))
        )
    write_data_json(arguments.data_json, utterances)


def _tokenize(
    texts: Mapping[str, str], tokenizer: Tokenizer, vocabulary: Vocabulary, where: Path
) -> Mapping[str, Transcript]:
    split = {name: tokenizer.split(text) for name, text in texts.items()}
    if unknown := [
        token for tokens in split.values() for token in tokens if token not in vocabulary
    ]:
        logger.warning(
            "%s: %d tokens become <unk>: %s", where, len(unknown), some(sorted({*unknown}))
        )
    if empty := [name for name, tokens in split.items() if not tokens]:
        logger.warning("%s: %d empty transcripts are kept: %s", where, len(empty), some(empty))
    return {
        name: Transcript(
            texts[name], " ".join(tokens), (*vocabulary.encode(tokens),), len(vocabulary)
        )
        for name, tokens in split.items()
    }
