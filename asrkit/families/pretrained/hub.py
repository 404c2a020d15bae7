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
from asrkit.families.pretrained.architecture import Architecture, known_config
from asrkit.formats.vocabulary import BLANK, Vocabulary
from asrkit.models.ctc import CtcLayer
from asrkit.models.size import build_within_limits, require_within_limits
from asrkit.text.tokenizers import SPACE
from asrkit.weights import files as weight_files
from asrkit.weights.files import DamagedFile, Weights

logger = logging.getLogger(__name__)
_MOSTLY = 0.5  # a head that knows less of a vocabulary was made for another
_NEVER = -1e4  # the logit of a token that a head cannot emit
_NO_CODE_OR_NETWORK = {"trust_remote_code": False, "local_files_only": True}
_MASK = "masked_spec_embed"
_OLD_NAMES = {  # of weight normalisation, before torch 2.1
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
}


@dataclass(frozen=True)
class Pretrained:
    architecture: Architecture
    network: Any
    head: nn.Linear | None
    rows: dict[str, int]  # of the head, by our spelling of their tokens

    @classmethod
    def fetch(cls, name: str) -> "Pretrained":
        """Read it without transformers' loader, which changes torch's settings while it runs."""
        import_extra("transformers")
        source = ModelSource(name)
        config = known_config(source.config, name)
        has_head = "ForCTC" in str(source.config.get("architectures"))
        with _naming_failures(name):
            audio = _input_of(source, is_required=has_head)
            architecture = Architecture.read({"config": config, **audio}, name)
            rows = _rows_of(source, config) if has_head else {}
            stored = sum(path.stat().st_size for path in source.weights())
            require_within_limits(architecture.build, stored)
            network = architecture.build()
            weights = _weights_of(source, network.base_model_prefix)
            if hasattr(network, _MASK):  # which fine-tuned models often drop
                weights.setdefault(_MASK, torch.zeros(network.config.hidden_size))
            _fill(network, weights, name)
            head = None
            if has_head:
                sizes = network.config.hidden_size, network.config.vocab_size
                head = build_within_limits(lambda: nn.Linear(*sizes))
                _fill(nn.ModuleDict({"lm_head": head}), weights, name)
        return cls(architecture, network, head, rows)

    def fill_ctc(self, ctc: CtcLayer, vocabulary: Vocabulary) -> None:
        """Copy its own head's weights for the tokens that it knows, if it knows most of them."""
        by_any_case = {token.casefold(): row for token, row in self.rows.items()} | self.rows
        known = {
            index: row
            for index, token in enumerate(vocabulary.tokens)
            if index != vocabulary.end
            and (row := by_any_case.get(token, by_any_case.get(token.casefold()))) is not None
        }
        if self.head and len(known) > _MOSTLY * len(vocabulary):
            with torch.no_grad():
                for part in ("weight", "bias"):
                    own, theirs = getattr(ctc.ctc_lo, part), getattr(self.head, part)
                    own[list(known)] = theirs[list(known.values())]
                ctc.ctc_lo.bias[vocabulary.end] = _NEVER
            logger.debug("the pretrained head knows %d of %d tokens", len(known), len(vocabulary))
        else:
            logger.info("the vocabulary is new to the pretrained model, so it gets a new head")


def letters_to_keep(name: str, tokens: Collection[str]) -> set[str]:
    """Return the letters of a model's head, in the case of these tokens, if it knows most tokens.

    A little text lacks some letters, and the tuned model should still be able to write them.
    """
    source = ModelSource(name)
    with _naming_failures(name):
        rows = _rows_of(source, known_config(source.config, name))
    known = {token.casefold() for token in rows}
    if sum(token.casefold() in known for token in tokens) <= _MOSTLY * len(tokens):
        return set()
    in_case = str.lower if any(len(t) == 1 and t.islower() for t in tokens) else str.upper
    return {in_case(token) for token in rows if len(in_case(token)) == 1 and token.isalpha()}


def _weights_of(source: ModelSource, prefix: str) -> Weights:
    weights = {}
    for path in source.weights():
        for name, value in weight_files.load(path).items():
            module, dot, last = name.removeprefix(f"{prefix}.").rpartition(".")
            weights[module + dot + _OLD_NAMES.get(last, last)] = value
    return weights


def _fill(module: nn.Module, weights: Weights, where: str) -> None:
    """Weights that only pretraining needed, such as the quantiser's, are passed over."""
    wanted = module.state_dict()
    if missing := [name for name in wanted if name not in weights]:
        raise UserError(f"it lacks the weights {some(missing)}", where=where)
    weight_files.set_weights(module, {name: weights[name] for name in wanted}, where)


def _input_of(source: ModelSource, is_required: bool) -> dict[str, Any]:
    """Read the sample rate and normalisation. With the wrong ones, a head silently does worse."""
    if not source.has_feature_extractor():
        if is_required:
            cause = "it has no preprocessor_config.json, which describes its input"
            cure = "Save it beside the model, with processor.save_pretrained."
            raise UserError(cause, where=source.name, cure=cure)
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
def _naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # JSON, tokenisers and two formats of weights each have their own
        is_named = isinstance(error, UserError) and not isinstance(error, DamagedFile)
        if is_named or is_out_of_memory(error):
            raise
        said = str(error).strip().split("\n")[0][:300].rstrip(".")
        cure = "Copy or download its files again."
        raise UserError(f"cannot be loaded ({said})", where=name, cure=cure) from None
