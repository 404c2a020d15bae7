import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.features.griffin_lim import griffin_lim
from asrkit.formats.ark import read_matrix, write_ark, write_matrix
from asrkit.formats.data_json import read_entries
from asrkit.formats.tables import read_table, write_table
from asrkit.scoring.alignment import count_errors
from tests.helpers import BINS, ROOT, TINY_TTS, read_log, run

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize("name", TINY_TTS)
def test_each_tts_learns(synthesisers, name):
    losses = [record["validation/main/loss"] for record in read_log(synthesisers / name)]
    assert losses[-1] < 0.95 * losses[0]


def test_the_recogniser_understands_what_is_synthesised(toy, trained, synthesisers, tmp_path):
    (tmp_path / "text").write_text("first/one A B C\nsecond D A\nthird B D C A\n")
    (tmp_path / "fbank.conf").write_text(f"--num-mel-bins={BINS}\n")
    write_matrix(tmp_path / "cmvn.ark", np.array([[15.0] * BINS + [1], [226] * BINS + [0]]))
    run(
        *("tts-decode", f"--model={synthesisers}/monotonic/model.loss.best", "--units=word"),
        *(f"--text={tmp_path}/text", f"--out={tmp_path}/out/feats", "--num-save-examples=1"),
        *(f"--cmvn={tmp_path}/cmvn.ark", f"--fbank-config={tmp_path}/fbank.conf"),
    )
    run(
        *("asr-recog", f"--model={trained}/asr/model.loss.best", "--search=greedy"),
        *(f"--recog-json={tmp_path}/out/data.json", f"--result-label={tmp_path}/heard.json"),
    )
    heard = [e["output"][0]["rec_token"] for e in read_entries(tmp_path / "heard.json").values()]
    spelt = [tokens.split()[:-1] for tokens in heard]
    assert sum(map(count_errors, [[*"ABC"], [*"DA"], [*"BDCA"]], spelt)) <= 2
    frames = len(read_matrix(read_table(tmp_path / "out" / "feats.scp")["first/one"]))
    (sound,) = (tmp_path / "out" / "wav").glob("*.wav")
    assert soundfile.info(sound).frames == 240 + 160 * frames
    assert (tmp_path / "out" / "probs" / f"{sound.stem}.png").exists()


def test_xvectors_are_found_by_utterance_or_speaker(toy, tmp_path, capsys):
    vectors = {name: np.full(5, n, "f") for n, name in enumerate(["s0", "s1", "s2", "s0-train00"])}
    locations, _ = write_ark(tmp_path / "x.ark", vectors.items(), compress=False)
    write_table(scp := tmp_path / "x.scp", locations)
    run(*toy.tts_train(tmp_path, "monotonic", xvector_scp=scp, epochs=1))
    decode = ["tts-decode", f"--model={tmp_path}/model.loss.best", f"--json={toy / 'dev.json'}"]
    decode += [f"--out={tmp_path}/feats", "--voice=own", "--num-save-examples=0"]
    assert main(decode) == 1 and "Give --xvector-scp" in capsys.readouterr().err
    run(*decode, f"--xvector-scp={scp}")
    del locations["s1"]
    write_table(scp, locations)
    assert main([*decode, f"--xvector-scp={scp}"]) == 1
    assert "has no vector for s1-dev01" in capsys.readouterr().err


def test_a_tts_and_a_recogniser_are_not_mistaken_for_each_other(
    toy, trained, synthesisers, tmp_path, capsys
):
    tts, asr = (
        f"--model={x}/model.loss.best" for x in (synthesisers / "monotonic", trained / "asr")
    )
    assert main(["tts-decode", asr, f"--json={toy / 'dev.json'}", f"--out={tmp_path}/o"]) == 1
    assert main(["asr-recog", tts, f"--recog-json={toy / 'dev.json'}", "--result-label=r"]) == 1
    said = capsys.readouterr().err
    assert "does not describe a TTS" in said and "does not describe a recogniser" in said


def test_griffin_lim_gives_back_the_filterbanks():
    samples, rate = soundfile.read(ROOT / "egs/demo/asr1/corpus/audio/adam.ogg", frames=32_000)
    fbank = Fbank(FbankOptions(sample_frequency=rate, num_mel_bins=40))
    features = fbank(samples)
    loud = features > np.median(features)
    errors = [
        np.abs(fbank(griffin_lim(features, fbank, n)) - features)[loud].mean() for n in (0, 30)
    ]
    assert errors[1] < 0.5 < errors[0]
