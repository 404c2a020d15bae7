"""Subtitles and tiers beside their recordings, as people's programs save them."""

import re
import shutil

import numpy as np
import pympi
import pytest
import soundfile

from asrkit.importing.annotations import read_cues
from tests.media import encode, speech

SPOKEN = [(0.5, 4.5, 'Café "one" & two'), (5.25, 9.35, "42"), (10.1, 13.4, "in <noise> 1999")]
SRT = """1
00:00:00,500 --> 00:00:04,500
{\\an8}<i>Café "one"</i> & <font color="#fff">two</font>

2
00:00:05,250 --> 00:00:09,350 X1:10 X2:20
42

3
00:00:09,500 --> 00:00:10,000

4
00:00:10,100 --> 00:00:13,400
- in <noise>
1999
"""
VTT = """WEBVTT - a talk
Kind: captions

STYLE
::cue { color: white }

opening
00:00.500 --> 00:04.500 align:start position:0%
Café<00:00:01.000><c> "one"</c><00:00:02.000><c.loud> &amp;&nbsp;two</c>

NOTE that was
too quiet

00:00:05.250 --> 00:00:09.350
42

the last cue
00:10.100 --> 00:13.400
&gt;&gt; in &lt;noise&gt;
<b>1999</b>

NOTE the end
"""
ASS = """[Script Info]
ScriptType: v4.00+

[V4+ Styles]

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:10.10,0:00:13.40,Default,,0,0,0,,in <noise>\\N1999
Dialogue: 0,0:00:00.50,0:00:04.50,Default,,0,0,0,,{\\i1}Café{\\i0} "one"\\h& two
Dialogue: 1,0:00:00.50,0:00:04.50,Default,,0,0,0,,Café "one" & two
Comment: 0,0:00:04.50,0:00:05.00,Default,,0,0,0,,check this
Dialogue: 0,0:00:04.50,0:00:05.00,Default,,0,0,0,,{\\p1}m 0 0 l 9 9{\\p0}
Dialogue: 0,0:00:05.25,0:00:09.35,Default,,0,0,0,,42
"""
STM = """;; LABEL "O" "Overall" "All"
talk 1 inter_segment_gap 0 0.5 <o,,unknown>
talk 1 talk 0.5 4.5 <o,f0,male> Café "one" { & / and / @ } two
talk\t1\ttalk\t5.25\t9.35\t42
talk 1 talk 9.35 10.1 <o,f0,male> IGNORE_TIME_SEGMENT_IN_SCORING
talk 1 talk 10.1 13.4 <o,f0,male> in <noise> 1999
"""


def textgrid(path, tiers, mode="normal"):
    grid = pympi.TextGrid(xmax=15)
    grid.add_tier("bells", "TextTier").add_point(3, "ding")
    for name, intervals in tiers.items():
        grid.add_tier(name).intervals = list(intervals)
    grid.to_file(str(path), mode=mode)


def elan(path, tiers, participants=()):
    document = pympi.Eaf()
    for name, intervals in tiers.items():
        document.add_tier(name, part=dict(participants).get(name))
        for start, end, text in intervals:
            document.add_annotation(name, round(1000 * start), round(1000 * end), text)
    document.to_file(str(path))
    return document


def spoken(data):
    return sorted((s.start, s.end, data.transcripts[name]) for name, s in data.segments.items())


def voices(data):
    return {data.transcripts[name]: speaker for name, speaker in data.speakers.items()}


SAVINGS = {
    "plain": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Praat": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "padded": lambda text: text.replace("\n", " \n").rstrip().encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    "name", ["talk.srt", "talk.en-GB.vtt", "talk.flac.ASS", "talk.stm", "normal", "short"]
)
def test_every_format_gives_the_same_segments_however_it_was_saved(folder, imported, name, saving):
    if name.startswith("talk"):
        content = {"srt": SRT, "vtt": VTT, "ASS": ASS, "stm": STM}[name[-3:]]
    else:
        textgrid(folder / "talk.TextGrid", {"words": SPOKEN, "notes": []}, name)
        name, content = "talk.TextGrid", (folder / "talk.TextGrid").read_text()
    (folder / name).write_bytes(SAVINGS[saving](content))
    data = imported(folder)
    assert spoken(data) == SPOKEN
    assert data.speakers == {f"talk-{start:07}": "talk" for start in (50, 525, 1010)}
    assert imported(folder / name).tables == data.tables


def test_the_samples_that_users_brought(shared, imported):
    for name in ("subtitles", "praat"):
        assert spoken(imported(shared / "samples" / name)) == [
            (0.5, 4.5, "RUBOUT G M E F THREE NINE"),
            (5.25, 9.35, "ERASE C Q Q F SEVEN"),
            (10.1, 13.4, "B A O Z FIVE THREE"),
        ]
    assert imported(shared / "samples" / "phone").transcripts["video"] == "ERASE C Q Q F SEVEN"


def srt(*cues):
    timing = "00:00:{:06.3f} --> 00:00:{:06.3f}"
    return "".join(f"{timing.format(a, b)}\n{text}\n\n" for a, b, text in cues)


@pytest.mark.parametrize(
    "cues",
    [
        [
            (0, 2, " \na<00:00:01.000><c> b</c>"),
            (2, 2.01, "a b\n "),
            (2.01, 4, "a b\nc"),
            (4, 4.01, "c\n "),
            (4.01, 6, "c\nd"),
        ],
        [(0, 2, "a b"), (2.01, 4, "a b c"), (4.01, 6, "a b c d")],
        [(0, 4, "a b"), (2, 6, "c"), (4, 6, "d")],
        [(0, 2, "a"), (0, 2, "b"), (2, 4, "c"), (4, 6, "d")],
    ],
    ids=["rolling", "growing", "lingering", "lines apart"],
)
def test_words_that_are_shown_again_or_for_long_are_spoken_once(folder, imported, cues):
    (folder / "talk.vtt").write_text("WEBVTT\n\n" + srt(*cues))
    found = [(round(a), round(b), text) for a, b, text in spoken(imported(folder))]
    assert found == [(0, 2, "a b"), (2, 4, "c"), (4, 6, "d")]


def test_people_may_repeat_themselves_and_speak_at_once(folder, imported):
    cues = [(0, 1, "no"), (1, 2, "no"), (2, 5, "<v Ann Lee>so"), (2, 5, "<v.loud Bob>what</v>")]
    (folder / "talk.vtt").write_text(srt(*cues, (4, 6, "<v Ann Lee>a <v Bob>b")))
    data = imported(folder)
    assert spoken(data) == [*cues[:2], (2, 5, "so"), (2, 5, "what"), (4, 6, "a b")]
    assert voices(data) == {"no": "talk", "so": "Ann_Lee", "what": "Bob", "a b": "talk"}


def test_bad_cues_are_named_with_their_lines_or_left_out(folder, imported, refusal):
    content = srt((0, 1, "good"), (3, 2, "backwards"), (14, 19, "late")) + "00:07 -> 00:08\nodd\n"
    (folder / "talk.srt").write_text(content)
    said = refusal(folder)
    for problem in ("srt:4: it runs from 3 to 2", "srt:7: the segment 14", "srt:10: '00:07 ->"):
        assert problem in said
    assert spoken(imported(folder, "--skip-bad")) == [(0, 1, "good")]


def numbered(*cues):
    return "".join(f"{n}\n{srt(cue)}" for n, cue in enumerate(cues, 1))


CUES = [(0, 1, "one"), (2, 3, "two"), (4, 5, "three")]


@pytest.mark.parametrize("header", ["", "WEBVTT\n\n"])
@pytest.mark.parametrize("broken", range(3))
@pytest.mark.parametrize(
    "times", ["", "{} {}\n", "{} - {}\n", "{}\n", "{} -->\n", "--> {}\n", "00:00:02 00:00:03\n"]
)
def test_a_cue_without_its_times_is_named_and_joins_no_other(tmp_path, header, broken, times):
    line = srt(CUES[broken]).split("\n")[0]
    content = numbered(*CUES).replace(f"{line}\n", times.format(*line.split(" --> ")))
    (path := tmp_path / "talk.srt").write_text(header + content)
    cues = read_cues(path, problems := [])
    assert [(c.start, c.end, c.text) for c in cues] == CUES[:broken] + CUES[broken + 1 :]
    [problem] = problems
    assert f"talk.srt:{header.count(chr(10)) + 4 * broken + 1 + bool(times)}: " in str(problem)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (srt(*CUES), 4),
        (numbered(*CUES).replace("\n\n", "\n"), 4),
        (numbered(*CUES).replace("\n2\n", "\n"), 5),
        (numbered(*CUES).replace("\n", "\n\n"), 9),
    ],
    ids=["no ids", "no empty lines", "no id either", "double-spaced"],
)
def test_lost_times_are_noticed_in_any_layout(folder, imported, refusal, content, line):
    (folder / "talk.srt").write_text(content)
    assert spoken(imported(folder)) == CUES
    (folder / "talk.srt").write_text(re.sub(r"00:00:02.*\n+", "", content))
    assert re.search(rf"talk.srt:{line}: the cue '.*two' has no line of times", refusal(folder))


@pytest.mark.parametrize(
    "texts",
    [
        ["No.", "No. I said left."],
        ["No.", "No.", "No. I said left."],
        ["no", "no\ni said left", "yes", "yes good"],
        ["10 -> 20", "from\n10 --> 20", "10:30 -> 11:00"],
        ["count\n2\nand", "3", "then\n4"],
        ["in\n\n1999\nwe", "two\n\nparagraphs"],
        ["1:23.456 was her lap", "NOTE this"],
    ],
)
def test_words_are_kept_as_they_are_written(folder, imported, texts):
    (folder / "talk.srt").write_text(numbered(*((n, n + 1, t) for n, t in enumerate(texts))))
    assert [text for *_, text in spoken(imported(folder))] == [" ".join(t.split()) for t in texts]


def test_a_thin_space_still_groups_digits_when_numbers_are_spelt(folder, imported):
    (folder / "talk.srt").write_text(srt((0, 1, "5\u2009100,  5 100")), encoding="utf-8")
    [(*_, text)] = spoken(imported(folder, "--normalize=numbers"))
    assert text == "five thousand one hundred, five one hundred"


def test_the_shortest_rolling_captions_are_told_by_their_flashes(folder, imported):
    (folder / "talk.vtt").write_text(srt((0, 2, "a b"), (2, 2.01, "a b"), (2.01, 4, "a b\nc")))
    assert spoken(imported(folder)) == [(0, 2, "a b"), (2.01, 4, "c")]


@pytest.mark.parametrize("name", ["talk.vtt", "talk.srt"])
def test_hours_may_have_any_number_of_digits(tmp_path, name):
    (tmp_path / name).write_text("99:59:59.500 --> 100:00:01.000\na\n")
    [cue] = read_cues(tmp_path / name, [])
    assert (cue.start, cue.end) == (359_999.5, 360_001)


CHRONOLOGICAL = """"Praat chronological TextGrid text file"
0 15   ! Time domain.
3   ! Number of tiers.
"IntervalTier" "Ann" 0 15
"TextTier" "bell" 0 15
"IntervalTier" "Zo\\e\"\"" 0 15

! Ann:
1 0 2.5
"si\\ng ""it"" ! 5
times"

! bell:
2 1
"ding"

! Zo\\e":
3 2 15
"yes"

! Ann:
1 2.5 15
\"\""""


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_textgrid_may_be_chronological(folder, imported, refusal, saving):
    (path := folder / "talk.TextGrid").write_bytes(SAVINGS[saving](CHRONOLOGICAL))
    data = imported(folder, "--tier=*")
    assert spoken(data) == [(0, 2.5, 'siŋ "it" ! 5 times'), (2, 15, "yes")]
    assert voices(data)["yes"] == "Zoë"
    path.write_text(CHRONOLOGICAL.partition("times")[0])
    assert "is not a whole TextGrid" in refusal(folder)


@pytest.mark.parametrize("mode", ["normal", "short", "binary"])
def test_praats_trigraphs_are_read_as_praat_shows_them(folder, imported, mode):
    typed = r"""\sh\ic\ng\:f caf\e' \a" a\~^ 5\% \bsng \qq"""
    textgrid(folder / "talk.TextGrid", {"Ann": [(0, 1, typed)]}, mode)
    assert spoken(imported(folder)) == [(0, 1, r"ʃɪŋː café ä ã 5%\ng \qq")]


@pytest.mark.parametrize("extension", ["srt", "ass", "stm", "TextGrid", "eaf"])
def test_a_file_that_is_not_what_its_name_says_is_named(folder, refusal, extension):
    (folder / f"talk.{extension}").write_text("just some words\n")
    assert f"talk.{extension}" in refusal(folder)


def test_a_textgrid_may_be_binary_or_have_odd_times_but_must_be_whole(folder, imported, refusal):
    textgrid(path := folder / "talk.TextGrid", {"Ann": SPOKEN}, "binary")
    assert spoken(imported(folder)) == SPOKEN
    textgrid(path, {"Ann": [(0, 1, "a\n\n-7\nb"), (1, 2, "c")]})
    content = path.read_text().replace("xmin = 0.000000", "xmin = -0.25")
    path.write_text(content.replace("xmax = 2.000000", "xmax = 25e-1"))
    data = imported(folder)
    assert spoken(data) == [(0, 1, "a -7 b"), (1, 2.5, "c")] and voices(data)["c"] == "Ann"
    path.write_text(content[:-60])
    assert "is not a whole TextGrid" in refusal(folder)


@pytest.mark.parametrize(("write", "name"), [(textgrid, "talk.TextGrid"), (elan, "talk.eaf")])
def test_tiers_are_chosen_and_never_guessed(folder, imported, refusal, write, name):
    tiers = {"Ann Lee - words": [(0, 2, "a")], "tx@Bob": [(0, 2, "b")], "phones": [(0, 1, "AH")]}
    write(folder / name, tiers)
    assert "has several tiers: Ann Lee - words, tx@Bob, phones" in refusal(folder)
    assert voices(imported(folder, "--tier", "ann lee - words, tx@*")) == {
        "a": "Ann_Lee",
        "b": "Bob",
    }
    assert voices(imported(folder, "--tier=phones")) == {"AH": "talk"}
    assert "no file has words in a tier 'Bbo'" in refusal(folder, "--tier=phones,Bbo")


def test_folders_of_speakers_win_over_the_name_of_a_lone_tier(folder, imported):
    for name in ("ann", "bob"):
        (folder / name).mkdir()
        shutil.copy(folder / "talk.flac", folder / name)
        textgrid(folder / name / "talk.TextGrid", {"Äußerung": [(0, 1, name)]})
    assert voices(imported(folder)) == {"ann": "ann", "bob": "bob"}


def test_elans_participants_dependent_tiers_and_offset(folder, imported):
    tiers = {"one": [(1, 2, "hej du")], "two": [(1.5, 3, "ja")]}
    document = elan(path := folder / "talk.eaf", tiers, {"one": "Åsa", "two": "Bo"})
    assert voices(imported(folder)) == {"hej du": "Åsa", "ja": "Bo"}
    document.add_linguistic_type("parts", "Symbolic_Subdivision", timealignable=False)
    document.add_tier("words", "parts", parent="one")
    for word in ("hello", "you"):
        document.add_ref_annotation("words", "one", 1500, word)
    document.add_linked_file("talk.flac", mimetype="audio/flac", time_origin=500)
    document.add_linked_file("elsewhere.mp4", mimetype="video/mp4")
    document.to_file(str(path))
    data = imported(folder, "--tier=words")
    assert spoken(data) == [(1.5, 2.5, "hello you")] and voices(data) == {"hello you": "Åsa"}


def test_the_styles_of_ass_are_tiers_and_its_names_speakers(folder, imported):
    sign = "Dialogue: 0,0:00:01.00,0:00:02.00,Sign,Ann,0,0,0,,EXIT\n"
    (folder / "talk.ass").write_text(ASS + sign)
    assert voices(imported(folder))["EXIT"] == "Ann"
    assert spoken(imported(folder, "--tier=Default")) == SPOKEN


def test_one_of_several_transcripts_is_chosen(folder, imported, refusal, capsys):
    for name in ("talk.en.srt", "talk.de.srt", "talk.de.vtt", "talk.srt"):
        (folder / name).write_text(srt((0, 1, name)))
    assert "has several transcripts: talk.de.srt, talk.de.vtt, talk.en.srt" in refusal(folder)
    for ending, name in {"en": "en.srt", "de": "de.vtt", "de.srt": "de.srt", "srt": "srt"}.items():
        assert spoken(imported(folder, "--annotations", ending)) == [(0, 1, f"talk.{name}")]
    assert "none of its transcripts ends in 'fr'" in refusal(folder, "--annotations=fr")
    (folder / "talk.txt").write_text("all of it")
    assert imported(folder).transcripts == {"talk": "all of it"}
    assert "passed over for other transcripts (see --annotations)" in capsys.readouterr().err


def test_annotations_may_be_in_another_folder_and_cover_several_files(folder, imported, refusal):
    for name in ("b", "c"):
        shutil.copy(folder / "talk.flac", folder / f"{name}.flac")
    (folder / "labels").mkdir()
    (folder / "labels" / "talk.srt").write_text(srt((0, 1, "a")))
    (stm := folder / "labels" / "all.stm").write_text("b B ann 0 1 b\nc.flac A bob 1 2 c\n")
    data = imported(folder)
    assert voices(data) == {"a": "talk", "b": "ann", "c": "bob"}
    assert voices(imported(stm, "--audio-dir", folder)) == {"b": "ann", "c": "bob"}
    stm.write_text("b A ann 0 1 b\nb B bob 0 1 c\nabsent A bob 0 1 d\n")
    said = refusal(folder)
    assert "stm:2: channel 1 is asked for" in said and "stm:3: no recording is named" in said


def test_a_file_with_a_transcript_is_never_passed_over_silently(folder, imported, refusal, capsys):
    names = {
        "memo.m4a": "ipod",
        "film.MP4": "mp4",
        "tv.ts": "mpegts",
        "bare": "adts",
        "talk.mov": "mov",
    }
    for name, container in names.items():
        encode(folder / name, speech(1), container, "aac")
        (folder / name).with_suffix(".txt").write_text("words")
    for name in ("README.txt", "README.md", "lost.srt"):
        (folder / name).write_text("no recording")
    assert [*imported(folder).transcripts] == ["bare", "film", "memo", "talk", "tv"]
    said = capsys.readouterr().err
    assert all(name in said for name in ("talk.mov", "README.txt", "lost.srt"))
    (folder / "odd.dss").write_bytes(bytes(5000))
    (folder / "odd.txt").write_text("words")
    assert "odd.dss: is not whole audio" in refusal(folder)


def test_one_side_of_a_call_is_its_channel_or_the_whole_of_a_mono_file(folder, imported):
    soundfile.write(folder / "both.flac", np.zeros((8000, 2)), 8000)
    (folder / "all.stm").write_text("both B ann 0 1 a\ntalk B bob 0 1 b\n")
    assert [each.channel for each in imported(folder).segments.values()] == [1, None]
    ignored = imported(folder, "--channel-column=none").segments.values()
    assert [each.channel_among(2) for each in ignored] == [None, None]


def test_a_broken_line_does_not_turn_audacitys_labels_into_one_transcript(
    folder, imported, refusal
):
    (labels := folder / "talk.txt").write_text("0\t1.5\tone\n2.0\t3\ttwo\n")
    assert sorted(imported(folder).tables["text"].values()) == ["one", "two"]
    labels.write_text("0.0 1.5 one\n2.0\t3.0\ttwo\n")
    assert "talk.txt:1: this line is no label" in refusal(folder)
