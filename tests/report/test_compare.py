"""`asrkit compare` on whole experiments."""

import re

from asrkit.bin.main import main
from asrkit.formats.tables import write_table
from asrkit.stored.scores import write_scores
from tests.helpers import run


def decode(experiment, name, way, wrong):
    directory = experiment / f"decode_{name}_model.acc.best_{way}"
    write_table(directory / "ref.txt", {f"u{n}": "A" for n in range(100)})
    write_table(directory / "hyp.txt", {f"u{n}": "AB"[n < wrong] for n in range(100)})
    write_scores(directory, {"errors": wrong}, {})


def test_of_several_ways_of_decoding_dev_chooses(tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    for where in [(first, "lm", 30, 40), (second, "lm", 10, 20), (second, "nolm", 11, 2)]:
        decode(where[0], "dev_de", where[1], where[2])
        decode(where[0], "test_de", where[1], where[3])
    run("compare", first, second)
    out, err = capsys.readouterr()
    assert re.search(r"second +\| +10.00 \| +20.00 \| +-50.0% ", out) and "best_lm" in err
    run("compare", first, "--control", second)
    assert re.search(r"first +\| +30.00 \| +40.00 \| +\+100.0% ", capsys.readouterr().out)

    assert main(["compare", str(first), str(second), "--sets", "test_de"]) == 1
    assert "cannot itself choose" in capsys.readouterr().err
    (tmp_path / "third" / "results").mkdir(parents=True)
    assert main(["compare", str(first), str(tmp_path / "third")]) == 1
    assert "third: no set has been scored" in capsys.readouterr().err
