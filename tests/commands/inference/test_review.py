import shutil

from asrkit.formats.tables import read_table, write_table
from asrkit.scoring.score import align_all
from asrkit.scoring.suspicion import suspicion
from tests.helpers import run


def test_wrong_transcripts_come_first_with_their_audio(shipped, tones, tmp_path, capsys):
    data = shutil.copytree(shipped / "data/dev", tmp_path / "data")
    long, other, *_ = sorted(tones.transcripts, key=lambda name: -len(tones.transcripts[name]))
    wrong = {long: tones.transcripts[long][0], other: "<script>alert</script> not this at all"}
    write_table(data / "text", tones.transcripts | wrong)
    command = "review", "--model", shipped / "exp/tones/model", "--worst", 2, data, tmp_path / "out"
    run(*command)
    ranking = (tmp_path / "out/ranking.txt").read_text().split()[::2]
    assert ranking[:2] == [other, long] and sorted(ranking) == sorted(tones.transcripts)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<audio") == 2 and page.index(other) < page.index(long)
    assert "<script" not in page and "&lt;script" in page

    write_table(data / "text", tones.transcripts)
    capsys.readouterr()
    run(*command)
    assert "recognising" not in capsys.readouterr().err
    assert float(read_table(tmp_path / "out/ranking.txt")[other]) < 4


def test_a_missing_word_counts_for_more_than_as_many_scattered_errors():
    said = "shinapash kashna ruraykunawanka shuk puncha tukuykunapak alli"
    texts = {
        "cut": said.removesuffix(" alli"),
        "misspelt": said.replace("sh", "zh").replace("ll", "ly"),
    }
    aligned = align_all(texts, dict.fromkeys(texts, said), "char")
    assert aligned["cut"].errors == aligned["misspelt"].errors
    assert suspicion(aligned["cut"]) > 3 * suspicion(aligned["misspelt"])
