"""python -m tests.benchmarks [NAME...] [--scale N]"""

import argparse
import compileall
import subprocess
import sys
from pathlib import Path

import workbench

NAMES = ["loop", "start", "window", "stalls", "search", "review", "check", "cache", "commands"]

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
parser.add_argument("--scale", type=int, default=1, help="multiplies the sizes")
arguments = parser.parse_args()
# As an installation does.
compileall.compile_dir(Path(workbench.__file__).parent, quiet=1)
for name in arguments.names:
    # Each in a new process, so that one's memory is not the next one's.
    program = f"from tests.benchmarks.{name} import main; main({arguments.scale})"
    subprocess.run([sys.executable, "-c", program], check=True)
