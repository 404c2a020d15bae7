import os
import subprocess
import sys

PROGRAM = """
import gc, os, sys
from asrkit.bin.main import main
too_early = "numpy" in sys.modules
main(["average", "--help"])
print(too_early, os.environ["OPENBLAS_NUM_THREADS"], gc.isenabled(), gc.get_freeze_count() > 0)
"""


def test_a_command_limits_numpy_in_time_and_leaves_the_collector_on():
    environment = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert output.splitlines()[-1] == "False 1 True True"
