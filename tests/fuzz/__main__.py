"""`python -m tests.fuzz TARGET -max_total_time=180` needs atheris. The options are libFuzzer's."""

import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["workbench", "yaml", "zipfile", "pathspec"]):
    import yaml  # noqa: F401

    from tests.fuzz.targets import TARGETS

VALUES = (
    rb'''0 -1 2 7 1e999 NaN 99999999999999999999999 null true [] {} "" ".." "a/b" "\ud800" "\u0000" "@3"'''
)


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Changing bytes seldom leaves JSON valid, so half the time one of its values is changed instead."""
    dice, values = random.Random(seed), list(re.finditer(rb'"[^"\n]*"|[\d.]+|null|true|false|\[\]', data))
    if not values or dice.random() < 0.5:
        return atheris.Mutate(data, most)
    old, new = dice.choice(values), dice.choice([*VALUES.split(), dice.choice(values)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:most]


target, seeds = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(seeds()):
        Path(corpus, str(number)).write_bytes(seed)
    arguments = [sys.argv[0], corpus, "-timeout=10", f"-artifact_prefix={corpus}-", *sys.argv[2:]]
    atheris.Setup(arguments, target, custom_mutator=mutate)
    atheris.Fuzz()
