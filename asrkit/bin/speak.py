"""Speak a text into a data directory, in many voices, speeds, rooms and noises.

The voices are eSpeak NG's, Piper's or any other program's. The audio is kept in OUT_DIR/audio, so a
second run makes only what is missing, and the same seed gives the same speech with any --nj.
"""

from asrkit.app import speaking
from asrkit.app.outputs import Outputs, data_directory

OPTIONS, run = speaking.OPTIONS, speaking.speak
OUTPUTS: Outputs = {"out_dir": data_directory}
