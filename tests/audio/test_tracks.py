"""Videos with several audio tracks."""

import av
import numpy as np
import pytest

from asrkit.audio.chosen_tracks import choose_tracks
from asrkit.audio.identity import origins_of
from asrkit.audio.reading import measure, stream_audio
from asrkit.audio.tracks import TrackChoice
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir
from asrkit.formats.wav_entries import entry_at_speed, entry_of_track, is_command, with_file
from tests.media import RATE, Sound, encode, film, place_of, read_entry, speech

DEFAULT, COMMENTARY = av.stream.Disposition.default.value, av.stream.Disposition.comment.value


def dubbed(path, *languages, dispositions=(DEFAULT, 0, 0), **form):
    """Track n lasts n + 1 seconds."""
    sounds = [
        Sound(speech(n + 1), language, disposition=dispositions[n])
        for n, language in enumerate(languages)
    ]
    return film(path, sounds, **form)


def taken(path, *choice):
    return round(sum(map(len, stream_audio(path, RATE, track=TrackChoice(*choice)))) / RATE) - 1


@pytest.mark.parametrize(
    "form",
    [
        {"container": "matroska"},
        {"container": "matroska", "picture": None},
        {"container": "mp4"},
        {"container": "mpegts"},
        {"container": "ogg", "codec": "libopus", "picture": None},
    ],
    ids=str,
)
def test_tracks_are_named_and_chosen_by_number_or_language(tmp_path, form):
    path = dubbed(tmp_path / "a", "ger", "eng", **form)
    with pytest.raises(UserError, match=r"a: has the audio tracks 0 \(ger\) and 1 \(eng\).*-track"):
        taken(path)
    assert [taken(path, each) for each in ("0", "de", "deu", "1", "en", "ENG")] == [0] * 3 + [1] * 3
    assert [taken(path, None, "en_US"), taken(path, "de", "en")] == [1, 0]
    for choice in (["2"], ["fr"], [None, "fr"], ["no such"]):
        with pytest.raises(UserError, match=rf"no audio track '{choice[-1]}', only 0 \(ger\) and"):
            taken(path, *choice)


def test_tracks_without_a_language_are_not_guessed_between(tmp_path):
    path = dubbed(tmp_path / "a", None, None)
    for choice in ([], [None, "en"]):
        with pytest.raises(UserError, match=r"0 \(no language\) and 1 \(no language\)"):
            taken(path, *choice)
    assert taken(path, "1") == 1


def test_of_one_language_the_players_track_is_taken_and_named(tmp_path, caplog):
    assert taken(dubbed(tmp_path / "a", "eng", "eng", dispositions=(0, DEFAULT))) == 1
    assert "the audio track 1 (eng) is taken, and not 0 (eng)" in caplog.text
    path = dubbed(tmp_path / "b", "ger", "eng", "eng", dispositions=(DEFAULT, COMMENTARY, 0))
    assert taken(path, "en") == 2


def test_a_single_track_is_refused_only_against_its_own_label(tmp_path):
    assert taken(encode(tmp_path / "a", speech(1), "ipod", "aac"), "1") == 0
    path = dubbed(tmp_path / "b", "ger")
    assert taken(path, None, "en") == 0
    with pytest.raises(UserError, match=r"no audio track 'en', only 0 \(ger\)"):
        taken(path, "en")


def test_a_track_that_starts_after_another_keeps_its_time(tmp_path):
    path = film(tmp_path / "a", [Sound(speech(1)), Sound(speech(2), start=3)], picture=None)
    samples = np.concatenate([*stream_audio(path, RATE, track=TrackChoice("1"))])
    assert place_of(speech(2), samples) == pytest.approx(3, abs=0.03)


def test_an_entry_keeps_the_choice_and_runs_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    name = dubbed(tmp_path / "-it's $(a) é.mkv", "ger", "eng").name
    entries = {
        "film": name,
        "slow": entry_at_speed(str(tmp_path / name), 0.5),
        "chosen": entry_of_track(name, 0),
        "plain": str(encode(tmp_path / "a.m4a", speech(1), "ipod", "aac")),
        "missing": "nowhere.mkv",
        "other": str(dubbed(tmp_path / "b.mkv", "fre", "spa")),
    }
    data = DataDir({"wav.scp": entries, "utt2spk": dict.fromkeys(entries, "s")})
    data, (problem,) = choose_tracks(data, TrackChoice("en"))
    assert "b.mkv: has no audio track 'en'" in str(problem) and "other" not in data.speakers
    found = data.recordings
    assert all(found[key] == entries[key] for key in ("chosen", "plain", "missing"))
    assert [round(measure(found[key]).seconds) for key in ("film", "slow", "chosen")] == [2, 4, 1]
    assert not any(map(is_command, found.values()))
    assert with_file(found["slow"], lambda _: "/b") == entry_at_speed(entry_of_track("/b", 1), 0.5)
    origins = origins_of(found.values(), {found["film"]})
    assert origins.keys() == {found["film"], found["slow"]}  # the other track is other speech


@pytest.mark.parametrize("file", ["a;b", "$(a)", "a | b", "'a' 'b'", "`a`", '"$a"'])
def test_a_command_does_not_pass_for_a_track(file):
    assert is_command(entry_of_track("/a", 1).replace("/a", file, 1))


def test_a_film_that_a_user_brought(shared):
    path = shared / "samples/containers/two_tracks.mkv"
    with pytest.raises(UserError, match=r"0 \(ger\) and 1 \(eng\)"):
        read_entry(str(path))
    assert [taken(path, None, language) for language in ("de", "en")] == [4, 2]
