"""Filterbanks and pitch, beside Kaldi."""

import shlex
from pathlib import Path

import numpy as np
from an4 import An4
from measuring import Side

from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT
from asrkit.machine.runtime import usable_cores
from races import ONE_THREAD, PEERS, Race

AS_OURS = "--num-mel-bins=80", "--dither=0"  # for Kaldi's filterbanks


def filterbanks(an4: An4, output: Path) -> Race:
    """Always on the CPU, with a job for each core."""
    data, jobs = an4.copies_as_wav("train", 10), usable_cores()
    recordings, theirs = list(read_table(data / "wav.scp").items()), []
    for job in range(jobs):
        write_table(listing := data / f"wav.{job}.scp", dict(recordings[job::jobs]))
        written = f"ark,scp:{output}/kaldi.{job}.ark,{output}/kaldi.{job}.scp"
        program = PEERS / "bin" / "compute-fbank-feats"
        theirs.append([program, *AS_OURS, f"scp:{listing}", written])

    def compare() -> str:
        own, kaldis = read_table(output / "feats.scp"), read_table(output / "kaldi.0.scp")
        gaps = (read_matrix(own[name]) - read_matrix(place) for name, place in kaldis.items())
        return f"Largest difference: {max(np.abs(gap).max() for gap in gaps):.1g}."

    ours = [[*ASRKIT, "fbank", f"--nj={jobs}", data, output]]
    sides = [Side("asrkit", ours), Side(f"Kaldi, {jobs} jobs", theirs, ONE_THREAD)]
    return Race("Filterbanks for ten copies of train, whole process", sides, compare)


def pitch(an4: An4, output: Path) -> Race:
    """With the filterbanks, as make_fbank_pitch.sh has them, in one job."""
    data, programs = an4.copies_as_wav("train", 1), PEERS / "bin"
    speech, written = f"scp:{data}/wav.scp", f"ark,scp:{output}/kaldi.ark,{output}/kaldi.scp"
    steps = (
        [programs / "compute-fbank-feats", *AS_OURS, speech, f"ark:{output}/fbank"],
        [programs / "compute-kaldi-pitch-feats", speech, f"ark:{output}/raw"],
        [programs / "process-kaldi-pitch-feats", f"ark:{output}/raw", written],
    )
    theirs = ["sh", "-c", " && ".join(shlex.join(map(str, step)) for step in steps)]

    def compare() -> str:
        own, kaldis = read_table(output / "feats.scp"), read_table(output / "kaldi.scp")
        pairs = ((read_matrix(own[name]), read_matrix(kaldis[name])) for name in own)
        both = np.hstack([[ours[:, 81], other[: len(ours), 1]] for ours, other in pairs])
        return f"Correlation of the log pitch: {np.corrcoef(both)[0, 1]:.4f}."

    ours = [*ASRKIT, "fbank", "--pitch=true", data, output]
    sides = [Side("asrkit", [ours], ONE_THREAD), Side("Kaldi", [theirs], ONE_THREAD)]
    return Race("Filterbanks and pitch for train, whole process", sides, compare)
