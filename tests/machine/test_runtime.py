import os
import subprocess
import sys

import pytest

PROGRAM = """
import gc, os
from asrkit.bin.main import main
main(["fbank", "--help"])
threads = len(os.listdir("/proc/self/task"))
main(["average", "--help"])
print(threads, "OPENBLAS_NUM_THREADS" in os.environ, gc.isenabled(), gc.get_freeze_count() > 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_a_command_starts_no_numpy_threads_and_leaves_the_collector_on():
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert output.splitlines()[-1] == "1 False True True"
