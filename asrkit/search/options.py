"""The options of decoding, which every family's search reads."""

from dataclasses import dataclass
from typing import Literal

from asrkit.config import option
from asrkit.search.beam import MAX_FRAMES, BeamOptions

# ESPnet1 has five searches for a transducer's likeliest transcript, and asrkit has one.
ESPNET_TRANSDUCER_SEARCH = (
    "search-type",
    "nstep",
    "prefix-alpha",
    "u-max",
    "expansion-beta",
    "expansion-gamma",
)


@dataclass(frozen=True)
class JointOptions(BeamOptions):
    """Scores. A step's is (1 - ctc-weight) x attention + ctc-weight x CTC + lm-weight x LM"""

    ctc_weight: float = option(
        0.0,
        "CTC's share of the score in joint decoding, with attention or a transducer.",
        at_least=0,
        at_most=1,
    )
    lm_weight: float = option(
        0.1, "Weight of the neural language model in shallow fusion.", at_least=0
    )
    ngram_weight: float = option(
        0.1, "Weight of the n-gram language model, on its logarithms to base 10.", at_least=0
    )
    ngram_scorer: Literal["part", "full"] = option(
        "part", "Whether the n-gram model scores only the pre-beam's tokens, or helps choose them."
    )
    word_ngram_weight: float = option(
        0.5, "Weight of the word n-gram model, on its natural logarithms.", at_least=0
    )
    word_bonus: float = option(
        1.0, "Added to the score for each word, with a word n-gram model or a word list."
    )
    unknown_letter_cost: float = option(
        1.5,
        "A word that the word n-gram model lacks has the log-probability of <unk>, less this "
        "for each letter.",
        at_least=0,
    )
    ctc_prior_scale: float = option(
        0.0,
        "With a word n-gram model, CTC's posteriors are divided by the tokens' frequencies in it, "
        "raised to this power.",
        at_least=0,
        at_most=1,
    )
    closed_vocabulary: bool = option(
        False, "Allow only the word n-gram model's own words. A word list always closes it."
    )
    hot_word_weight: float = option(
        0.7, "The bonus for each letter of a hot word, times that phrase's own weight.", at_least=0
    )
    beam_threshold: float = option(
        20.0,
        "CTC's and a transducer's beam search drop a hypothesis that is so far behind the best.",
        at_least=1,
    )


@dataclass(frozen=True)
class DecodeOptions(JointOptions):
    """Decoding"""

    search: Literal["beam", "greedy"] = option(
        "beam",
        "The search. greedy takes CTC's best path, or the likeliest token at each step of Whisper "
        "or a transducer, with no language model.",
    )
    language: str | None = option(
        None,
        "The language of the speech, such as de, for Whisper. If not given, the one that it was "
        "fine-tuned on, or else it is detected.",
    )
    chunk_size: int | None = option(
        None,
        "Encode in chunks of so many output frames, as for live speech; 0 is all at once. If not "
        "given, the model's largest for recordings and its smallest for live speech.",
        at_least=0,
        at_most=MAX_FRAMES,
    )
    max_symbols_per_frame: int = option(
        3,
        "The most tokens that a transducer may say at one frame.",
        aliases=("max-sym-exp",),
        at_least=1,
        at_most=100,
    )
    score_norm: bool = option(
        False,
        "A transducer's beam search ranks its last hypotheses by their score for each token.",
        aliases=("score-norm-transducer",),
    )
    batchsize: int = option(
        0,
        "Utterances decoded together; 0 chooses by length and beam. It changes no result.",
        aliases=("batch",),
        at_least=0,
    )
