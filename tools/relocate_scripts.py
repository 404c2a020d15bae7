"""Make the environment's scripts find Python beside themselves.

pip writes the interpreter's path into each script, in a way that fails on quotes and `$`.
"""

import re
import sys
from pathlib import Path

PIP_HEADER = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*python[\d.]*\n")
OWN_HEADER = b"""#!/bin/sh\n'''exec' "$(dirname -- "$0")/python" "$0" "$@"\n' '''\n"""

for script in Path(sys.executable).parent.iterdir():
    if script.is_file() and not script.is_symlink():
        content = script.read_bytes()
        if header := PIP_HEADER.match(content):
            script.write_bytes(OWN_HEADER + content[header.end() :])
