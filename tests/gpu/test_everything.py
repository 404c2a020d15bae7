"""Every family, objective and search with --ngpu 1, against the CPU where that is exact."""

import math

import pytest
import torch

from asrkit.families.registry import FAMILIES
from asrkit.formats.data_json import read_entries
from asrkit.formats.tables import read_table
from asrkit.weights.files import load_weights
from tests.espnet2 import save_espnet2
from tests.helpers import (
    ON_A_GPU,
    TINY,
    TINY_TRANSDUCER,
    TINY_TTS,
    TINY_VOCODER,
    cycle_options,
    flags,
    read_log,
    run,
)
from tests.sound import save_pretrained
from tests.stacks import STACKS, stack_options
from tests.whisper import save_whisper

pytestmark = [*ON_A_GPU, pytest.mark.usefixtures("no_plots")]

SHORT = {"epochs": 1, "minibatches": 2, "n_iter_processes": 0}
EXACT = SHORT | {"train_dtype": "float64", "opt": "sgd", "lr": 0.1}
NO_CONFORMER = dict.fromkeys(TINY)
RNN = NO_CONFORMER | {"etype": "blstmp", "elayers": 1, "eunits": 8, "eprojs": 8, "dunits": 8}
PLAIN = {"use_cnn_module": None, "cnn_module_kernel": None, "cnn_module_norm": None}
MODELS = {
    "rnn": RNN | {"model_module": "rnn", "adim": 8, "aconv_chans": 2, "aconv_filts": 2},
    "transformer": PLAIN | {"model_module": "transformer"},
    "conformer": {},
    "conformer, relative": {
        "transformer_encoder_pos_enc_layer_type": "rel_pos",
        "transformer_encoder_selfattn_layer_type": "rel_selfattn",
        "cnn_module_norm": "batch",
    },
    "conformer, packed": {
        "transformer_encoder_selfattn_layer_type": "none",
        "pack_sequences": True,
        "elayers": 2,
        "intermediate_ctc_layer": 1,
        "intermediate_ctc_weight": 0.3,
        "self_conditioning": True,
        "mtlalpha": 1,
    },
    "conformer, in chunks": {"transformer_encoder_pos_enc_layer_type": "rotary", "chunk_sizes": 4},
    "e_branchformer": PLAIN | {"model_module": "e_branchformer", "cgmlp_linear_units": 16},
    "transducer": RNN | {"model_module": "transducer", "dec_embed_dim": 4, "joint_dim": 8},
    "transformer_transducer": TINY_TRANSDUCER | PLAIN | {"model_module": "transformer_transducer"},
    "conformer_transducer": TINY_TRANSDUCER | {"dtype": "stateless"},
}
FROM_THE_HUB = {"pretrained": save_pretrained, "whisper": save_whisper, "espnet2": save_espnet2}


def assert_has_trained(outdir):
    record = read_log(outdir)[-1]
    assert record["iteration"] == 2 and math.isfinite(record["validation/main/loss"])


def assert_trains_as_on_the_cpu(command, directory):
    for ngpu in (0, 1):
        run(*command(directory / str(ngpu), ngpu=ngpu, **EXACT))
    on_cpu, on_gpu = (load_weights(directory / ngpu / "model.loss.best") for ngpu in "01")
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-6, rtol=1e-6)


def assert_decodes_as_on_the_cpu(weights, listing, directory, *options):
    found = []
    for ngpu in (0, 1):
        result = directory / f"{ngpu}.json"
        files = f"--model={weights}", f"--recog-json={listing}", f"--result-label={result}"
        run("asr-recog", *files, f"--ngpu={ngpu}", "--dtype=float64", "--batchsize=8", *options)
        found.append([each for entry in read_entries(result).values() for each in entry["output"]])
    on_cpu, on_gpu = found
    assert on_cpu and [h["rec_tokenid"] for h in on_gpu] == [h["rec_tokenid"] for h in on_cpu]
    assert [h["score"] for h in on_gpu] == pytest.approx([h["score"] for h in on_cpu], abs=1e-4)


def test_no_family_is_left_out():
    named = {options.get("model_module") or "conformer" for options in MODELS.values()}
    assert named | FROM_THE_HUB.keys() == FAMILIES.keys()


@pytest.mark.parametrize("name", MODELS)
def test_a_family_trains_and_decodes_as_on_the_cpu(toy, tmp_path, name):
    def command(outdir, **options):
        return toy.asr_train(outdir, **MODELS[name] | options)

    assert_trains_as_on_the_cpu(command, tmp_path)
    search = "--beam-size=2", "--maxlenratio=-4"
    search += ("--ctc-weight=1",) if MODELS[name].get("mtlalpha") == 1 else ()
    weights = tmp_path / "1" / "model.loss.best"
    assert_decodes_as_on_the_cpu(weights, toy / "dev.json", tmp_path, *search)
    run(*command(tmp_path / "mixed", ngpu=1, **SHORT))
    assert_has_trained(tmp_path / "mixed")


@pytest.mark.parametrize("name", FROM_THE_HUB)
def test_a_pretrained_model_is_tuned_and_transcribes(tones, tmp_path, name, capsys):
    pytest.importorskip("transformers")
    FROM_THE_HUB[name](source := tmp_path / "source")
    options = {"model_module": "pretrained", "pretrained_model": source, "outdir": tmp_path / "exp"}
    options |= {"train_json": tones / "sound.json", "valid_json": tones / "sound.json"}
    options |= {"dict": tones / "dict.txt", "batch_size": 16, "opt": "adamw", "ngpu": 1}
    options |= {"language": "en", "lora_rank": 2} if name == "whisper" else {"mtlalpha": 1}
    run("asr-train", *flags(options | SHORT | {"num_save_attention": 1, "num_save_ctc": 1}))
    assert_has_trained(tmp_path / "exp")
    for search in ("greedy", "beam"):
        written = []
        for ngpu in (0, 1):
            chosen = f"--ngpu={ngpu}", f"--search={search}", "--beam-size=2"
            run("transcribe", f"--model={source}", *chosen, tones.audio(min(tones.transcripts)))
            written.append(capsys.readouterr().out)
        assert written[1] == written[0]


@pytest.mark.parametrize("objective", ["cr_ctc", "pseudo_label", "mean_teacher", "ict"])
def test_an_objective_trains_and_resumes(toy, trained, tmp_path, objective):
    options = SHORT | {"objective": objective, "init": trained / "asr" / "model.loss.best"}
    options |= {"preprocess_conf": toy / "augment.yaml", "ngpu": 1, "grad_noise": True}
    options |= {} if objective == "cr_ctc" else {"unlabeled_json": toy / "dev.json"}
    run(*toy.asr_train(tmp_path, **options))
    assert_has_trained(tmp_path)
    run(*toy.asr_train(tmp_path, **options | {"epochs": 2, "resume": "auto"}))
    assert read_log(tmp_path)[-1]["iteration"] == 4


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_trains_and_resumes(toy, request, tmp_path, name):
    options = SHORT | stack_options(name, request) | {"ngpu": 1}
    run(*toy.asr_train(tmp_path, **options))
    assert_has_trained(tmp_path)
    run(*toy.asr_train(tmp_path, **options | {"epochs": 2, "resume": "auto"}))
    last = read_log(tmp_path)[-1]
    assert last["iteration"] == 4 and all(f"main/{term}" in last for term in STACKS[name])


@pytest.mark.parametrize(
    ("tts", "sampler"), [*((tts, "auto") for tts in TINY_TTS), ("monotonic", "nbest")]
)
def test_the_cycle_trains(toy, trained, synthesisers, tmp_path, tts, sampler):
    options = cycle_options(toy, trained, synthesisers) | SHORT | {"ngpu": 1}
    options["cycle_sampler"] = sampler
    options["tts_model"] = synthesisers / tts / "model.loss.best"
    run(*toy.asr_train(tmp_path, **options))
    assert_has_trained(tmp_path)


@pytest.mark.parametrize("tts", TINY_TTS)
def test_a_tts_trains_and_speaks(toy, tmp_path, tts):
    run(*toy.tts_train(tmp_path, tts, ngpu=1, **SHORT))
    assert_has_trained(tmp_path)
    files = f"--model={tmp_path}/model.loss.best", f"--json={toy / 'dev.json'}"
    run("tts-decode", *files, f"--out={tmp_path}/feats", "--num-save-examples=0", "--ngpu=1")
    assert len(read_table(tmp_path / "feats.scp")) == 7


@pytest.mark.parametrize("model", ["default", "seq_rnn", "transformer"])
def test_a_language_model_trains(toy, tmp_path, model):
    options = {"model_module": model, "epoch": 1, "batchsize": 13, "n_iter_processes": 0}
    run(*toy.lm_train(tmp_path, **options, ngpu=1, train_dtype="bfloat16"))
    assert_has_trained(tmp_path)


def test_the_vocoder_trains_and_rebuilds_speech(tones, shipped, tmp_path):
    options = {"train_json": tones / "sound.json", "valid_json": tones / "sound.json"}
    options |= {"cmvn": shipped / "cmvn.ark", "fbank_conf": shipped / "fbank.conf", "ngpu": 1}
    options |= {"outdir": tmp_path, "batch_size": 16, "epochs": 1, "discriminator_start": 1}
    run("vocoder-train", *flags(TINY_VOCODER | options | {"n_iter_processes": 0}))
    assert_has_trained(tmp_path)
    run(
        "vocode", "--ngpu=1", f"--model={tmp_path}/model.loss.best", tones.directory, tmp_path / "v"
    )
    assert read_table(tmp_path / "v" / "wav.scp").keys() == tones.transcripts.keys()


@pytest.mark.parametrize(
    "search",
    [
        "--search=greedy",
        "--ctc-weight=0 --nbest=3",
        "--ctc-weight=0.4 --rnnlm={trained}/lm/rnnlm.model.best --nbest=2",
        "--ctc-weight=1 --rnnlm={trained}/lm/rnnlm.model.best",
        "--ctc-weight=0.4 --ngram-model={own}/lm.arpa --hot-words={own}/hot.txt",
        "--ctc-weight=1 --ngram-model={own}/lm.arpa --hot-words={own}/hot.txt",
    ],
)
def test_a_search_finds_what_it_does_on_the_cpu(toy, trained, tmp_path, search):
    run("ngram", "--order=2", toy / "train.txt", tmp_path / "lm.arpa")
    (tmp_path / "hot.txt").write_text("A B\n")
    options = [word.format(trained=trained, own=tmp_path) for word in search.split()]
    weights = trained / "asr" / "model.loss.best"
    assert_decodes_as_on_the_cpu(weights, toy / "dev.json", tmp_path, "--beam-size=3", *options)
