"""A recogniser that gives each transcript's own tokens is charged with no error."""

import json

import numpy as np
import pytest
import soundfile

from asrkit.data.corpus import TextCorpus
from asrkit.formats.data_json import read_entries, write_entries
from asrkit.formats.tables import read_table
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.subwords import train_with_flags
from asrkit.text.tokenizers import SentencePieces
from tests.helpers import run

SCRIPTS = [
    "น้ำ เย็น มาก",
    "ນ້ຳ ໝາ",
    "می\u200cخواهم ﷲ",
    "क्\u200dष ज़रा",
    "ｶﾞｷﾞ ＡＢ１、猫。",
    "ㅋㅋ 좋아요",
    "ﬁn ² … ½ ǆ ´",
    "👩\u200d👩\u200d👧 a\u00adb \u200fא",
]
NOT_NFC = ["\uf900 \u095bरा", "ב\u05bc\u05b8 e\u0301"]


def imported(directory, sentences, *flags):
    soundfile.write(directory / "a.wav", np.zeros(1600), 16000)
    rows = ({"id": f"u{n}", "audio": "a.wav", "text": text} for n, text in enumerate(sentences))
    (directory / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run("data", "import", *flags, directory / "list.jsonl", directory / "data")
    return directory / "data"


def decoded_perfectly(data, units, hear=str):
    """The decode directory."""
    listing, decoded = data.parent / "data.json", data.parent / "decode"
    run("data2json", "--sound", *units, data, data.parent / "dict", listing)
    entries = read_entries(listing)
    vocabulary = Vocabulary.read(data.parent / "dict")
    for output in (entry["output"][0] for entry in entries.values()):
        tokens = vocabulary.decode(map(int, output["tokenid"].split()))
        output["rec_token"] = hear(" ".join(tokens))
    write_entries(decoded / "data.1.json", entries)
    run("gather", "--normalize-like", data, decoded)
    return decoded


def errors_in(decoded):
    scores = json.loads((decoded / "score.json").read_text())
    return scores["word"]["errors"] + scores["char"]["errors"]


def unit_flags(units, directory):
    return [
        f"--units={units}",
        *[f"--bpemodel={directory}/m.model"] * (units in ("bpe", "unigram")),
    ]


def make_dictionary(data, sentences, units):
    size = len({*"".join(sentences)}) + 1
    run("dict", *units, f"--nbpe={size}", data / "text", data.parent / "dict")


@pytest.mark.parametrize("units", ["char", "word", "bpe", "unigram"])
@pytest.mark.parametrize("steps", ["none", "no-nfc"])
def test_every_script_comes_back(tmp_path, units, steps):
    sentences = SCRIPTS + NOT_NFC * (steps == "no-nfc")
    data, units = imported(tmp_path, sentences, f"--normalize={steps}"), unit_flags(units, tmp_path)
    make_dictionary(data, sentences, units)
    decoded = decoded_perfectly(data, units)
    assert [*read_table(decoded / "hyp.txt").values()] == sentences and errors_in(decoded) == 0
    run("tokenize", *units, data / "text", tmp_path / "lm.txt")
    lm_text = TextCorpus.read(tmp_path / "lm.txt", Vocabulary.read(tmp_path / "dict"))
    entries = read_entries(tmp_path / "data.json").values()
    ids = [[*map(int, entry["output"][0]["tokenid"].split())] for entry in entries]
    assert list(lm_text.sentences) == ids


def test_a_whole_talk_is_enough_to_train_pieces(tmp_path):
    talk = [" ".join(SCRIPTS * 40)]
    data, units = imported(tmp_path, talk), unit_flags("bpe", tmp_path)
    make_dictionary(data, talk, units)
    assert [*read_table(decoded_perfectly(data, units) / "hyp.txt").values()] == talk


@pytest.mark.parametrize(
    ("flags", "respells"),
    [
        ({}, False),
        ({"byte_fallback": "true", "vocab_size": "330", "character_coverage": "0.98"}, False),
        ({"normalization_rule_name": "nmt_nfkc"}, True),
        ({"normalization_rule_name": "nmt_nfkc_cf"}, True),
    ],
)
def test_pieces_from_spm_train_or_from_elsewhere(tmp_path, capsys, flags, respells):
    data = imported(tmp_path, SCRIPTS)
    (tmp_path / "input").write_text("\n".join(SCRIPTS), encoding="utf-8")
    files = {"input": f"{tmp_path}/input", "model_prefix": f"{tmp_path}/m"}
    train_with_flags(files | {"vocab_size": "100", "hard_vocab_limit": "false"} | flags)
    pieces = SentencePieces(tmp_path / "m.model")
    Vocabulary.of_units(p for text in SCRIPTS for p in pieces.split(text)).write(tmp_path / "dict")
    decoded = decoded_perfectly(data, unit_flags("unigram", tmp_path))
    assert errors_in(decoded) == 0
    assert ([*read_table(decoded / "ref.txt").values()] != SCRIPTS) == respells
    assert ("respells" in capsys.readouterr().err) == respells


def test_a_decoded_set_is_scored_in_the_language_that_it_was_imported_with(tmp_path, capsys):
    data = imported(tmp_path, ["Irmak İzmir", "ırmak izmir"], "--language=tr")
    make_dictionary(data, [], [])
    decoded = decoded_perfectly(data, [], hear=lambda said: said.translate({73: "ı", 304: "i"}))
    assert errors_in(decoded) == 0
    run("score", "--ref", data / "text", "--hyp", decoded / "hyp.txt")
    assert capsys.readouterr().out.startswith("WER 0.00")
    run("compare", "--sets=test", "--control", tmp_path, decoded)
    assert " 0.00 |" in capsys.readouterr().out


def test_importing_a_directory_again_keeps_it_out_of_nfc(tmp_path):
    data = imported(tmp_path, NOT_NFC, "--normalize=no-nfc")
    run("data", "import", data, tmp_path / "again")
    assert [*read_table(tmp_path / "again" / "text").values()] == NOT_NFC


def test_hypotheses_are_normalised_as_the_references_were(tmp_path):
    data = imported(tmp_path, ["It's 21, Mark."], "--normalize=upper,punctuation,numbers")
    run("dict", "--units=word", data / "text", tmp_path / "dict")
    decoded = decoded_perfectly(data, ["--units=word"], hear=lambda _: "It’s 21, Mark!")
    assert (decoded / "hyp.txt").read_text() == "u0 IT'S TWENTY ONE MARK\n"
    assert errors_in(decoded) == 0
