"""Pretrained models in transformers' format, from a hub or a folder. None of their code is run."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from asrkit.errors import UserError, import_extra, is_out_of_memory, some
from asrkit.families.hub_source import ModelSource
from asrkit.families.hybrid.model import HybridModel
from asrkit.families.pretrained.architecture import Architecture, known_config
from asrkit.families.pretrained.encoder import FineTuningOptions, PretrainedEncoder
from asrkit.formats.vocabulary import BLANK, Vocabulary
from asrkit.models.size import require_within_limits
from asrkit.text.tokenizers import SPACE

logger = logging.getLogger(__name__)
_MOSTLY = 0.5  # a head that knows less of a vocabulary was made for another
_NEVER = -1e4  # the logit of a token that a head cannot emit
_NO_CODE_OR_NETWORK = {"trust_remote_code": False, "local_files_only": True}


@dataclass(frozen=True)
class Pretrained:
    architecture: Architecture
    network: Any
    head: nn.Linear | None
    rows: dict[str, int]  # of the head, by our spelling of their tokens

    @classmethod
    def fetch(cls, name: str) -> "Pretrained":
        transformers = import_extra("transformers")
        source = ModelSource(name)
        config = known_config(source.config, name)
        has_head = "ForCTC" in str(source.config.get("architectures"))
        with _naming_failures(name, transformers):
            architecture = Architecture.read({"config": config, **_input_of(source)}, name)
            rows = _rows_of(source, config) if has_head else {}
            stored = sum(path.stat().st_size for path in source.weights())
            require_within_limits(architecture.build, stored)
            loader = transformers.AutoModelForCTC if has_head else transformers.AutoModel
            loaded, found = loader.from_pretrained(
                source.folder,
                config=transformers.AutoConfig.for_model(**config),
                dtype=torch.float32,
                output_loading_info=True,
                **_NO_CODE_OR_NETWORK,
            )
        network = loaded.base_model.train()
        for key in found["missing_keys"]:
            if not key.endswith("masked_spec_embed"):  # which fine-tuned models often drop
                raise UserError(f"it lacks the weights {some(found['missing_keys'])}", where=name)
            nn.init.zeros_(network.masked_spec_embed)
        return cls(architecture, network, loaded.lm_head if has_head else None, rows)

    def recognizer(self, options: FineTuningOptions, vocabulary: Vocabulary) -> HybridModel:
        """Put a CTC head on it: its own, as far as that knows the vocabulary, or a new one."""
        encoder = PretrainedEncoder(self.architecture, options, self.network)
        model = HybridModel(encoder, vocabulary, options)
        by_any_case = {token.casefold(): row for token, row in self.rows.items()} | self.rows
        known = {
            index: row
            for index, token in enumerate(vocabulary.tokens[:-1])
            if (row := by_any_case.get(token, by_any_case.get(token.casefold()))) is not None
        }
        if self.head and model.ctc and len(known) > _MOSTLY * len(vocabulary):
            with torch.no_grad():
                for part in ("weight", "bias"):
                    own, theirs = getattr(model.ctc.ctc_lo, part), getattr(self.head, part)
                    own[list(known)] = theirs[list(known.values())]
                model.ctc.ctc_lo.bias[vocabulary.end] = _NEVER
            logger.debug("the pretrained head knows %d of %d tokens", len(known), len(vocabulary))
        else:
            logger.info("the vocabulary is new to the pretrained model, so it gets a new head")
        return model


def letters_to_keep(name: str, tokens: Collection[str]) -> set[str]:
    """The letters of a model's own head, in the case of these tokens, if it knows most of them.

    A little text lacks some letters, and the tuned model should still be able to write them.
    """
    transformers = import_extra("transformers")
    source = ModelSource(name)
    with _naming_failures(name, transformers):
        rows = _rows_of(source, known_config(source.config, name))
    known = {token.casefold() for token in rows}
    if sum(token.casefold() in known for token in tokens) <= _MOSTLY * len(tokens):
        return set()
    in_case = str.lower if any(len(t) == 1 and t.islower() for t in tokens) else str.upper
    return {in_case(token) for token in rows if len(in_case(token)) == 1 and token.isalpha()}


def _input_of(source: ModelSource) -> dict[str, Any]:
    if not source.has_feature_extractor():
        said = "%s does not describe its input, which is taken as normalised 16 kHz"
        logger.warning(said, source.name)
        return {"sample_rate": 16000, "normalizes": True}
    loader = import_extra("transformers").AutoFeatureExtractor
    extractor = loader.from_pretrained(source.folder, **_NO_CODE_OR_NETWORK)
    normalizes = getattr(extractor, "do_normalize", True)
    return {"sample_rate": extractor.sampling_rate, "normalizes": normalizes}


def _rows_of(source: ModelSource, known: dict[str, Any]) -> dict[str, int]:
    if not source.has_tokenizer():
        return {}
    transformers = import_extra("transformers")
    config = transformers.AutoConfig.for_model(**known)
    loader = transformers.AutoTokenizer
    tokenizer = loader.from_pretrained(source.folder, config=config, **_NO_CODE_OR_NETWORK)
    lowers = getattr(tokenizer, "do_lower_case", False)
    tokens = {row: t.lower() if lowers else t for t, row in tokenizer.get_vocab().items()}
    between_words = (getattr(tokenizer, "word_delimiter_token", None), " ")
    tokens |= {row: SPACE for row, token in tokens.items() if token in between_words}
    tokens[config.pad_token_id] = BLANK
    return {tokens[row]: row for row in sorted(tokens) if row < config.vocab_size}


@contextmanager
def _naming_failures(name: str, transformers: Any) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # JSON, tokenisers and two formats of weights each have their own
        if is_out_of_memory(error):
            raise
        said = str(error).strip().split("\n")[0][:300].rstrip(".")
        cure = "Copy or download its files again."
        raise UserError(f"cannot be loaded ({said})", where=name, cure=cure) from None
