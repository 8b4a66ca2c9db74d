"""`python -m tests.fuzz TARGET -max_total_time=180` needs atheris. The options are libFuzzer's."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["workbench", "yaml", "zipfile", "pathspec"]):
    import yaml  # noqa: F401

    from tests.fuzz.targets import TARGETS

target, seeds = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(seeds()):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, "-timeout=10", f"-artifact_prefix={corpus}-", *sys.argv[2:]], target)
    atheris.Fuzz()
