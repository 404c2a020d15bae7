"""Greedy transcription beside sherpa-onnx, by the Conformer's CTC and with a job for each core.

The speech is ten copies of test, which are an hour.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from an4 import An4
from measuring import Side

from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT
from asrkit.machine.runtime import usable_cores
from races import DTYPES, KEEP_FREED_MEMORY, ONE_THREAD, Race, error_rates

_MAX_SECONDS = 8  # of a piece. The model has heard no longer speech


def transcribing(an4: An4, output: Path, as_clips: bool) -> Race:
    """As clips, or joined into a recording for each job, which both sides cut with Silero VAD."""
    work = an4.directory / "shipped"
    jobs = [work / str(job) for job in range(usable_cores())]
    said = _write_speech(an4, jobs, as_clips)
    (work / "fbank.conf").write_text("--num-mel-bins=80\n")
    files = f"--model={an4.weights}", f"--cmvn={an4.conformer / 'cmvn.ark'}"
    features = f"--fbank-config={work / 'fbank.conf'}"
    subprocess.run([*ASRKIT, "pack", work / "model", *files, features], check=True)
    model = f"--model={work / 'model'}"

    def side(name: str, *program: object) -> Side:
        commands = [[*program, job] for job in jobs]
        return Side(name, commands, KEEP_FREED_MEMORY | ONE_THREAD, log=output / name)

    def sherpa(name: str, in_int8: bool) -> Side:
        flags = "--format=sherpa-onnx", f"--int8={in_int8}", f"--check-on={an4.data('dev')}"
        if not (export := work / name).exists():
            subprocess.run([*ASRKIT, "export", model, *flags, export], check=True)
        script = Path(__file__).with_name("in_sherpa.py")
        return side(name, sys.executable, script, _MAX_SECONDS, export)

    def heard(side: Side) -> dict[str, str]:
        lines = (line.split("\t") for line in (output / side.name).read_text().splitlines())
        return {line[0]: line[1] for line in lines if line[0] in said}

    ours = "transcribe", model, "--search=greedy", f"--longest-seconds={_MAX_SECONDS}"
    sides = [
        side(f"asrkit, {each}", *ASRKIT, *ours, "--ngpu=0", f"--dtype={each}") for each in DTYPES
    ]
    sides += [sherpa("sherpa-onnx", in_int8=False), sherpa("sherpa-onnx, int8", in_int8=True)]
    title = f"Transcribing an hour as {len(said)} files"
    return Race(title, sides, lambda: error_rates(said, map(heard, sides)))


def _write_speech(an4: An4, jobs: list[Path], as_clips: bool) -> dict[str, str]:
    """Write each job's wav.scp, and return the transcripts."""
    clips = read_table(an4.copies_as_wav("test", 10) / "wav.scp")
    texts, said = read_table(an4.data("test") / "text"), dict[str, str]()
    for job, names in zip(jobs, np.array_split([*clips], len(jobs)), strict=True):
        own = {str(name): texts[name.partition("-")[2]] for name in names}
        if as_clips:
            write_table(job / "wav.scp", {name: clips[name] for name in own})
            said |= own
            continue
        write_table(job / "wav.scp", {job.name: str(job / "all.wav")})
        waveforms = [soundfile.read(clips[name], dtype="int16")[0] for name in own]
        soundfile.write(job / "all.wav", np.concatenate(waveforms), 16000)
        said[job.name] = " ".join(own.values())
    return said
