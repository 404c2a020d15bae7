"""These tests import ESPnet1. ../test_peer_environment.py runs them, or by hand:

tools/peers/espnet/bin/python -m pytest tests/compat/in_espnet
"""

from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("espnet") else ["test_*.py"]
