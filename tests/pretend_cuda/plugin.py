"""`pytest -p tests.pretend_cuda.plugin -m gpu` runs the tests of CUDA on the pretend GPU.

It needs a C++ compiler, and a torch without CUDA.
"""

import ctypes
import importlib
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path


def _load_shim():
    """Before torch is imported, which asks only once whether it has CUDA."""
    torch = Path(find_spec("torch").origin).parent
    with tempfile.TemporaryDirectory() as directory:
        built = f"{directory}/shim.so"
        compiler = ["c++", "-std=c++20", "-shared", "-fPIC", f"-I{torch}/include", "-o", built]
        libraries = [f"-L{torch}/lib", "-lc10", "-ltorch_cpu", f"-Wl,-rpath,{torch}/lib"]
        subprocess.run([*compiler, Path(__file__).with_name("shim.cpp"), *libraries], check=True)
        ctypes.CDLL(built)


_load_shim()
importlib.import_module("tests.pretend_cuda.device").install()
