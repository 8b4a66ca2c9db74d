"""python -m tests.benchmarks [NAME...] [--scale N]"""

import argparse
import compileall
import importlib
from pathlib import Path

import workbench

NAMES = ["loop", "start", "window", "search", "review", "cache"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--scale", type=int, default=1, help="multiplies the sizes")
    arguments = parser.parse_args()
    # As an installation does.
    compileall.compile_dir(Path(workbench.__file__).parent, quiet=1)
    for name in arguments.names:
        importlib.import_module(f"tests.benchmarks.{name}").main(arguments.scale)
