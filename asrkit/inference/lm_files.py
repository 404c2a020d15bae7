"""The files of the language models that a search can fuse."""

from dataclasses import dataclass
from pathlib import Path

import torch

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.lm import LanguageModel
from asrkit.search.fusion import LanguageModels
from asrkit.search.hot_words import HotWords
from asrkit.search.lookahead import WordLm
from asrkit.search.ngram import NgramScorer
from asrkit.search.word_ngram import WordNgram
from asrkit.weights.trained import load_any_lm, load_lm


@dataclass(frozen=True)
class LmFiles:
    """Language models, for shallow fusion"""

    rnnlm: Path | None = option(
        None, "The weights of a neural language model over the recogniser's tokens."
    )
    rnnlm_conf: Path | None = option(None, "The model.json of rnnlm, if that is not beside it.")
    word_rnnlm: Path | None = option(
        None, "The weights of a word language model, for a recogniser of characters or pieces."
    )
    word_rnnlm_conf: Path | None = option(None, "The model.json of word-rnnlm, if not beside it.")
    ngram_model: Path | None = option(
        None, "An ARPA n-gram model over the recogniser's tokens, plain or gzipped."
    )
    word_ngram: Path | None = option(
        None, "An n-gram model over words: an ARPA file, plain or gzipped, or KenLM's binary."
    )
    word_list: Path | None = option(
        None, "The only words to recognise: one a line, or Kaldi's words.txt or lexicon.txt."
    )
    hot_words: Path | None = option(
        None,
        "Names and terms to favour: a phrase on each line, and perhaps a weight, as in Anna :2",
    )

    def __post_init__(self) -> None:
        if self.rnnlm and self.word_rnnlm:
            raise UserError("rnnlm and word-rnnlm cannot be used together", cure="Give one.")

    def load(self, vocabulary: Vocabulary, device: torch.device) -> LanguageModels:
        lm: LanguageModel | WordLm | None = None
        if self.rnnlm:
            lm = load_lm(self.rnnlm, vocabulary, self.rnnlm_conf).to(device)
        if self.word_rnnlm:
            network, description = load_any_lm(self.word_rnnlm, self.word_rnnlm_conf)
            if description.vocabulary.tokens == vocabulary.tokens:
                cause = "it is over the recogniser's own tokens"
                raise UserError(cause, where=self.word_rnnlm, cure="Give it as --rnnlm.")
            lm = WordLm(network.to(device), description.vocabulary)
        ngram = NgramScorer.read(self.ngram_model, vocabulary) if self.ngram_model else None
        words = None
        if self.word_ngram or self.word_list:
            words = WordNgram.read(self.word_ngram, self.word_list, vocabulary)
        hot_words = HotWords.read(self.hot_words, vocabulary) if self.hot_words else None
        return LanguageModels(lm, ngram, words, hot_words)
