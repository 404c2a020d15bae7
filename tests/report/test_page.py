"""The HTML report, in a real browser."""

import json
import os
import shutil

import pytest

from asrkit.bin.main import main
from asrkit.formats.tables import read_table, write_table
from asrkit.scoring.score import align_all, summarize
from asrkit.stored.made_from import record_path
from tests.helpers import read_log, run

pytestmark = pytest.mark.slow
MARKUP = "<script>document.title='run'</script>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=QUIET)
        yield browser.new_page()
        browser.close()


@pytest.fixture
def experiments(shipped, tmp_path):
    """The tones' experiment, and a copy with errors whose words and name look like markup."""
    recipe = shutil.copytree(shipped, tmp_path / "recipe")
    worse = shutil.copytree(recipe / "exp" / "tones", recipe / "exp" / "<b>{{ 1+1 }}")
    decoded = next(worse.glob("decode_*"))
    references = read_table(decoded / "ref.txt")
    first, second, *_ = references
    hypotheses = references | {first: f"{references[first]} {MARKUP} {MARKUP}", second: ""}
    write_table(decoded / "hyp.txt", hypotheses)
    speakers = read_table(recipe / "data" / "dev" / "utt2spk")
    scores = {
        u: summarize(align_all(references, hypotheses, u), speakers) for u in ("word", "char")
    }
    (decoded / "score.json").write_text(json.dumps(scores))
    *sizes, settings = json.loads((worse / "results/model.json").read_text())
    settings |= {"objective": MARKUP, "outdir": "x", "preprocess": [{"type": "time_mask", "T": 5}]}
    (worse / "results/model.json").write_text(json.dumps([*sizes, settings]))
    records = [record | {"main/loss_mine": 1} for record in read_log(worse / "results")]
    (worse / "results/log").write_text(json.dumps(records))
    return [worse, recipe / "exp" / "tones"], scores["word"]


def test_the_page_shows_the_runs_plays_their_errors_and_needs_nothing(experiments, page, tmp_path):
    directories, scores = experiments
    run("report", *directories, "--out", report := tmp_path / "report.html")
    shutil.rmtree(tmp_path / "recipe")
    fetched, complaints = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri())

    assert page.locator("#scores b").all_inner_texts() == [f"{scores['error_rate']:.2f}", "0.00"]
    assert page.locator("#scores tbody th").first.inner_text().strip() == "<b>{{ 1+1 }}"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    captions = page.locator("figcaption").all_inner_texts()
    assert captions[0] == "Training loss" and captions[3:6] == ["loss_att", "loss_ctc", "loss_mine"]
    assert page.locator("#settings tbody tr > *").all_inner_texts() == [
        *("objective", MARKUP, "–"),
        *("preprocess time_mask", "T: 5", "–"),
    ]
    assert page.locator(".alignment .I").all_text_contents() == [MARKUP] * 2
    assert page.locator(".alignment .D").count() == scores["deletions"]
    assert f"–\t{MARKUP}\t2" in page.locator(".confusions").first.inner_text()
    assert page.locator("details[open] .speakers tbody tr").count() == 4
    assert page.locator("script").count() == 0

    page.locator("h1").click()  # a browser plays sound only after a gesture
    played = page.locator("audio").first.evaluate("a => a.play().then(() => a.duration)")
    assert 0.5 < played < 2
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert [url for url in fetched if not url.startswith("data:")] == [report.as_uri()]
    assert complaints == []


def test_missing_audio_is_said_and_a_wrong_directory_named(experiments, tmp_path, capsys):
    shutil.rmtree(tmp_path / "recipe" / "data")
    run("report", experiments[0][0], "--out", report := tmp_path / "report.html")
    assert "The audio was not found" in report.read_text()
    assert main(["report", str(tmp_path)]) == 1 and "no training log" in capsys.readouterr().err


@pytest.mark.parametrize(("share_of_training", "is_shown"), [(0.5, True), (2, False)])
def test_what_was_scored_before_the_latest_training_began_is_left_out(
    shipped, tmp_path, capsys, share_of_training, is_shown
):
    experiment = shutil.copytree(shipped / "exp" / "tones", tmp_path / "exp")
    other = shutil.copytree(next(experiment.glob("decode_*")), experiment / "decode_elsewhere")
    record_path(other / "score.json").unlink()  # times count only where there is no record
    last = read_log(experiment / "results")[-1]
    ended = (experiment / "results" / last["snapshot"]).stat().st_mtime
    os.utime(other / "score.json", (ended, ended - share_of_training * last["elapsed_time"]))
    run("report", experiment, "--out", report := tmp_path / "report.html")
    run("results", experiment)
    out, err = capsys.readouterr()
    assert ("elsewhere" in report.read_text()) == ("elsewhere" in out) == is_shown
    assert "decode_dev" in out and ("trained again: decode_elsewhere" in err) != is_shown
