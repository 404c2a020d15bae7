#!/usr/bin/env python3
from asrkit.bin.as_espnet1 import run

if __name__ == "__main__":
    run("lm-train")
