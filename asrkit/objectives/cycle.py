"""The ASR-TTS cycle (Hori et al. 2019; Baskar et al. 2019): learning from speech or text alone."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TextBatch, TwoViewBatch, pad_matrices
from asrkit.data.corpus import SpeechCorpus, TextCorpus
from asrkit.data.plan import BatchOptions
from asrkit.data.speaker_embeddings import SpeakerEmbeddings, SpeakerOptions
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.families.heads.interface import SamplerName
from asrkit.models.batch_norm import unrecorded_statistics
from asrkit.models.tts.interface import SynthesisOptions, TtsInput
from asrkit.objectives.method import Method
from asrkit.objectives.policy import nbest_policy_loss, policy_loss, with_worst_costs
from asrkit.objectives.reward import Costs, RewardCheck, RewardModel, StoredTargets
from asrkit.objectives.task import AsrTask, speech_of
from asrkit.search.sampling import CtcNbest, Samples
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, OptimizerSpec, Term
from asrkit.training.optimizer import OptimizerOptions
from asrkit.weights.trained import load_lm, load_tts

logger = logging.getLogger(__name__)
SPEECH, TEXT, PAIRED = "speech", "text", "paired"  # the streams, by which a batch says its kind
_STORED_AS = "judge"  # the reward model's name in snapshots
_MAX_VOICES = 1000
_CHECKED_UTTERANCES = 300


class Cycle(Method):
    """Adds losses through a TTS, on speech alone and on text alone."""

    needs_trained_model = True

    @dataclass(frozen=True)
    class Options(SpeakerOptions):
        """The ASR-TTS cycle, which tts-model adds to the objective"""

        tts_model: Path = option(help="The TTS's weights, with its model.json beside them.")
        unpaired_json: Path | None = option(
            None, "The data.json of unpaired speech. Any transcripts in it are ignored."
        )
        unpaired_text: Path | None = option(
            None, "Unpaired text: a sentence a line, its tokens apart."
        )
        unpaired_batch_frames_in: int = option(
            0, "batch-frames-in for the unpaired speech; 0 is as for the paired data.", at_least=0
        )
        unpaired_text_batch_size: int = option(
            8, "Sentences in a batch of unpaired text.", at_least=1
        )
        unpaired_text_maxlen: int = option(
            200, "Unpaired sentences of more tokens are named and left out.", at_least=1
        )
        cycle_weight: float = option(1.0, "The weight of the unpaired losses.", at_least=0)
        cycle_alpha: float = option(
            0.85,
            "The unpaired speech's share of cycle-weight. The rest is the unpaired text's.",
            at_least=0,
            at_most=1,
        )
        cycle_sampler: SamplerName = option(
            "auto",
            "The branch that samples transcripts for REINFORCE. auto is CTC, if there is one. "
            "nbest takes CTC's likeliest, and weighs them by the reward.",
        )
        cycle_samples: int = option(
            5, "Transcripts that REINFORCE samples for each utterance.", at_least=2, at_most=1000
        )
        cycle_scale_advantages: bool = option(
            True,
            "Divide an utterance's advantages by their spread, which biases the policy gradient.",
        )
        cycle_reward_scale: float = option(
            0.05,
            "With nbest, the weight of the reward's log-likelihood beside the recogniser's.",
            at_least=0,
        )
        cycle_lm: Path | None = option(
            None, "A language model, whose cost joins the TTS's in the reward."
        )
        cycle_lm_weight: float = option(
            10.0, "Weight of cycle-lm's cost in the reward.", at_least=0
        )
        reward_model: Path | None = option(
            None, "Another TTS's weights, to score the sampled transcripts in tts-model's place."
        )
        reward_json: Path | None = option(
            None,
            "The data.json of what reward-model rebuilds, if that is not the recogniser's input: "
            "for the unpaired speech and, to check the reward, the validation set.",
        )
        cycle_temperature: float = option(
            0.9,
            "Sampling temperature of the TTS, as it speaks the unpaired text.",
            at_least=0,
            at_most=1,
        )
        update_tts: bool = option(False, "Go on training the TTS on the paired data.")
        tts_lr: float = option(
            1e-4, "Learning rate of the TTS's Adam optimiser, with --update-tts.", at_least=0
        )

        def __post_init__(self) -> None:
            if not (self.unpaired_json or self.unpaired_text):
                raise UserError("the cycle needs unpaired-json, unpaired-text or both")
            if self.reward_json and not self.reward_model:
                raise UserError("reward-json needs reward-model")

    options: Options

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        super().__init__(objective, task, options)
        if self.model.transducer:
            raise UserError("the cycle trains CTC and attention, and not this model's own head")
        self.add_module(_STORED_AS, _load_reward_model(task, options))
        self._voices: dict[str, SpeakerEmbeddings] = {}
        self.synthesis = SynthesisOptions(temperature=options.cycle_temperature)
        # At weight 0 a stream would still move batch statistics and use up dropout's draws.
        alpha, weight = options.cycle_alpha, options.cycle_weight
        if options.unpaired_json and alpha * weight:
            self._add_speech(options.unpaired_json, alpha * weight)
        if options.unpaired_text and (1 - alpha) * weight:
            self._add_text(options.unpaired_text, (1 - alpha) * weight)
        if options.update_tts:
            self._add_tts_training()

    @property
    def reward_model(self) -> RewardModel:
        return getattr(self, _STORED_AS)

    def networks(self) -> dict[str, nn.Module]:
        return super().networks() | {"tts": self.reward_model.tts}

    def own_counts(self, batch: Any) -> dict[str, float]:
        if batch.stream == SPEECH:
            return dict.fromkeys(("loss_policy", "cycle_cost", "cycle_unaligned"), len(batch))
        if batch.stream == TEXT:
            attended = self.supervised.attention_count(batch)
            counts = {"loss_ctc_text": len(batch), "loss_att_text": attended}
            watched = dict.fromkeys(("ctc_too_short_text", "cycle_cut_off"), len(batch))
            return {**{name: n for name, n in counts.items() if name in self.terms}, **watched}
        if batch.stream == PAIRED:
            return {"loss_tts": int(batch.feature_lengths[self._alignable(batch)].sum())}
        return {}

    def own_sums(self, batch: Any, clock: Clock) -> dict[str, Tensor]:
        own = {SPEECH: self._speech_sums, TEXT: self._text_sums, PAIRED: self._tts_sums}
        return own[batch.stream](batch) if batch.stream in own else {}

    def before_first_update(self, batch: SpeechBatch) -> None:
        super().before_first_update(batch)
        if SPEECH in self.streams and self.task.validation:
            self._report_ranking(self.task.validation)

    # Speech alone

    def _add_speech(self, path: Path, weight: float) -> None:
        frames = self.options.unpaired_batch_frames_in
        batching = BatchOptions(batch_frames_in=frames) if frames else None
        self.streams[SPEECH] = self.task.open_stream(SPEECH, path, batching, "stored")
        self._voices[SPEECH] = self._voices_of(self.streams[SPEECH])
        self._targets = self._read_targets(self.options.reward_json)
        self.terms["loss_policy"] = Term(weight)
        self.model.sampler(self.options.cycle_sampler)  # so that a missing branch is named now

    def _read_targets(self, path: Path | None) -> StoredTargets | None:
        if not (path and self.reward_model.scorer):
            return None
        targets = StoredTargets(path, self.reward_model.scorer.model, self.options.xvector_scp)
        targets.require(each.id for each in speech_of(self.streams[SPEECH]).utterances)
        return targets

    def _sample(self, batch: TwoViewBatch) -> Samples:
        sampler, count = self.model.sampler(self.options.cycle_sampler), self.options.cycle_samples
        encoded = self.supervised.encode(batch)
        if not isinstance(sampler, CtcNbest):
            return sampler(encoded, count)
        # The reward can only choose, and under augmentation the truth is often not on the list.
        with torch.no_grad(), unrecorded_statistics(self.model):
            unaugmented = self.model.encoder(batch.teacher_features, batch.teacher_lengths)
        return sampler(encoded, count, unaugmented)

    def _sample_and_score(
        self, batch: TwoViewBatch, voices: SpeakerEmbeddings
    ) -> tuple[Samples, Costs, Tensor]:
        """Return the samples, their costs, and the frames over which those are averaged."""
        samples = self._sample(batch)
        if self._targets:
            target = self._targets.of(batch.ids)
        else:
            target = batch.teacher_features, batch.teacher_lengths, voices.of(batch.ids)
        return samples, self.reward_model.costs(samples.transcripts, *target), target[1]

    def _speech_sums(self, batch: TwoViewBatch) -> dict[str, Tensor]:
        samples, scored, frames = self._sample_and_score(batch, self._voices[SPEECH])
        costs, options = with_worst_costs(scored.total), self.options
        if options.cycle_sampler == "nbest":
            scales = options.cycle_reward_scale * frames[:, None].to(costs)
            loss = nbest_policy_loss(samples.log_probs, scales * costs)
        else:
            loss = policy_loss(samples.log_probs, costs, options.cycle_scale_advantages)
        return {
            "loss_policy": loss,
            "cycle_cost": costs.mean(dim=1).sum(),
            "cycle_unaligned": scored.total.isinf().double().mean(dim=1).sum(),
        }

    @torch.no_grad()
    def _report_ranking(self, validation: BatchStream) -> None:
        """Sample as training will, with dropout and augmentation, from speech that has its text."""
        corpus = replace(
            speech_of(validation), preprocess=self.task.preprocess, teacher_view="stored"
        )
        if self._targets and self._targets.lacking(each.id for each in corpus.utterances):
            logger.warning("reward-json lacks some of the validation set: the reward is not tested")
            return
        voices, check = self._voices_of(validation), RewardCheck()
        self.model.train()
        for indices in validation.plan[:: -(-len(corpus.utterances) // _CHECKED_UTTERANCES)]:
            batch = corpus.load(indices, seed=[validation.options.seed])
            assert isinstance(batch, TwoViewBatch)
            with unrecorded_statistics(self.model):
                samples, costs, _ = self._sample_and_score(batch, voices)
            check.add(batch.transcripts(), samples.transcripts, costs)
        self.model.eval()
        check.report()

    # Text alone

    def _add_text(self, path: Path, weight: float) -> None:
        corpus = TextCorpus.read_speakable(
            path, self.task.vocabulary, self.options.unpaired_text_maxlen
        )
        plan = corpus.plan(lambda _: self.options.unpaired_text_batch_size)
        self.streams[TEXT] = replace(self.task.stream, corpus=corpus, plan=plan, name=TEXT)
        speech = self._voices.get(SPEECH)
        self.lent_voices = speech.spread(_MAX_VOICES) if speech else self.reward_model.like.clone()
        for name in ("loss_ctc", "loss_att"):
            if name in self.terms:
                self.terms[f"{name}_text"] = Term(weight * self.terms[name].weight)

    def _text_sums(self, batch: TextBatch) -> dict[str, Tensor]:
        spoken, cut_off = self.speak(batch)
        with unrecorded_statistics(self.model):  # those of real speech are what decoding needs
            sums = self.supervised.supervised_sums(spoken, self.supervised.encode(spoken))
        nothing = spoken.features.new_zeros(())
        names = [name for name in ("loss_ctc", "loss_att") if name in self.terms]
        renamed = {f"{name}_text": sums.get(name, nothing) for name in [*names, "ctc_too_short"]}
        return renamed | {"cycle_cut_off": torch.tensor(cut_off)}

    def speak(self, batch: TextBatch) -> tuple[SpeechBatch, int]:
        """Say each sentence in a drawn voice, augmented as real speech is. Count those cut off."""
        voices = self.lent_voices[torch.randint(len(self.lent_voices), [len(batch)])]
        text = TtsInput(batch.tokens, batch.token_lengths, voices.to(self.reward_model.like))
        with self.reward_model.inference_mode() as tts:
            speeches = tts.synthesize(text, self.synthesis)
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        matrices = [self.task.preprocess(s.features.cpu().numpy(), rng) for s in speeches]
        # Even a TTS that stops at once must leave the encoder a frame.
        shortest = self.model.encoder.shortest_input
        features, lengths = pad_matrices(
            [np.pad(m, ((0, max(0, shortest - len(m))), (0, 0))) for m in matrices]
        )
        features = features.to(next(self.model.encoder.parameters()))
        spoken = SpeechBatch.of(batch.ids, features, lengths, batch.transcripts(), TEXT)
        return spoken, sum(not speech.stopped for speech in speeches)

    # The TTS's own training

    def _add_tts_training(self) -> None:
        main = self.task.stream
        corpus = SpeechCorpus(speech_of(main).utterances)
        self.streams[PAIRED] = replace(main, corpus=corpus, name=PAIRED)
        self._voices[PAIRED] = self._voices_of(main)
        optimizer = OptimizerOptions(opt="adam", lr=self.options.tts_lr)
        self.optimizers["tts"] = OptimizerSpec(self.reward_model.tts.parameters(), optimizer)
        self.terms["loss_tts"] = Term(optimizer="tts")

    def _alignable(self, batch: SpeechBatch) -> Tensor:
        tts = self.reward_model.tts
        return tts.can_align(tts.units_in(batch.transcripts()), batch.feature_lengths)

    def _tts_sums(self, batch: SpeechBatch) -> dict[str, Tensor]:
        like, lengths, rows = self.reward_model.like, batch.feature_lengths, self._alignable(batch)
        voices = self._voices[PAIRED].of(batch.ids).to(like)
        text = TtsInput(batch.tokens, batch.token_lengths, voices)
        with torch.autocast(like.device.type, enabled=False):
            costs = self.reward_model.tts.cost(text, batch.features.to(like), lengths)
        return {"loss_tts": (costs[rows] * lengths[rows].to(costs)).sum()}

    def _voices_of(self, stream: BatchStream) -> SpeakerEmbeddings:
        size = self.reward_model.like.size(1)
        return SpeakerEmbeddings(speech_of(stream).utterances, self.options.xvector_scp, size)


def _load_reward_model(task: AsrTask, options: Cycle.Options) -> RewardModel:
    tts, description = load_tts(options.tts_model)
    description.require_fit(task.vocabulary, task.model.encoder.input_size, options.tts_model)
    if options.unpaired_json or options.update_tts:
        description.require_voices(options.xvector_scp, options.tts_model)
    lm = load_lm(options.cycle_lm, task.vocabulary) if options.cycle_lm else None
    scorer = None
    if options.reward_model:
        scorer, own = load_tts(options.reward_model)
        size = own.feature_size if options.reward_json else description.feature_size
        own.require_fit(task.vocabulary, size, options.reward_model)
        own.require_voices(options.xvector_scp, options.reward_model)
    return RewardModel(tts.requires_grad_(options.update_tts), lm, options.cycle_lm_weight, scorer)
