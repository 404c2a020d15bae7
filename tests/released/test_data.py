"""A release reads today's data where it can, and refuses what it would misread."""

from asrkit.formats.data_json import write_data_json
from asrkit.formats.tables import write_table
from asrkit.formats.utterances import Excerpt, Utterance

READ = """
import pathlib, sys
from asrkit.errors import UserError
from asrkit.formats.data_json import read_data_json
from asrkit.formats.datadir import DataDir

for path in map(pathlib.Path, sys.argv[1:]):
    try:
        (DataDir.read if path.is_dir() else read_data_json)(path)
        print("read")
    except UserError:
        print("refused")
"""


def test_a_release_that_knows_no_channels_refuses_them(release, tmp_path):
    for name, channel in {"average": None, "left": 0}.items():
        excerpt = Excerpt(0, 1, channel=channel)
        write_data_json(tmp_path / name, [Utterance("a", "a", "a.wav", 100, 1, excerpt=excerpt)])
    write_table(tmp_path / "wav.scp", {"r": "a.wav"})
    write_table(tmp_path / "segments", {"a": "r 0 1 0"})
    said = release.python(READ, tmp_path / "average", tmp_path / "left", tmp_path)
    with_channels = "refused" if release.directory.name.startswith("fcefaa6") else "read"
    assert said.split() == ["read", with_channels, with_channels]
