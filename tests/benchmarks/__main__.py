"""python -m tests.benchmarks [NAME...] [--scale N]"""

import argparse
import importlib

NAMES = ["review", "cache"]

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
parser.add_argument("--scale", type=int, default=1, help="multiplies the sizes")
arguments = parser.parse_args()
for name in arguments.names:
    importlib.import_module(f"tests.benchmarks.{name}").main(arguments.scale)
