"""Lock the standard input while the shell keeps it open. The status is 3 if another has it."""

import fcntl
import sys

try:
    fcntl.flock(0, fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    sys.exit(3)
except OSError as error:
    print(f"warning: stages cannot be locked here ({error.strerror})", file=sys.stderr)
