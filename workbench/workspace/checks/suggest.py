"""Suggests a command that checks a project, from the files at its top. Nothing is run."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.util.atomic_files import read_small

# A file that marks a kind of project, and its command. The sandbox has no network, hence the flags.
_BY_FILE = {
    "Cargo.toml": "cargo test --offline",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew --offline test",
    "pom.xml": "mvn --offline test",
    "mix.exs": "mix test",
    "deno.json": "deno test",
    ".rspec": "bundle exec rspec",
    "phpunit.xml": "vendor/bin/phpunit",
    "test.sh": "sh test.sh",
}
_NODE_COMMANDS = {
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    "bun.lock": "bun run test",
    "bun.lockb": "bun run test",
}
_PYTEST_FILES = ("pytest.ini", "conftest.py", "tests/conftest.py")
_PYTHON_TESTS = ("test_*.py", "tests/test_*.py", "test/test_*.py", "tests/*/test_*.py")


class Suggestion(NamedTuple):
    command: str
    # The file that it was taken from.
    source: str


def suggest_check(folder: Path) -> Suggestion | None:
    """A target that the project has written itself is preferred to the usual command of its language."""
    return _own_target(folder) or _node_script(folder) or _pytest(folder) or _by_file(folder)


def _text_of(path: Path) -> str:
    try:
        return read_small(path).decode("utf-8-sig", errors="replace")
    except OSError:
        return ""


def _own_target(folder: Path) -> Suggestion | None:
    for name, program in (("Makefile", "make"), ("makefile", "make"), ("justfile", "just")):
        text = _text_of(folder / name)
        for target in ("test", "check"):
            if re.search(rf"^{target}[ \t]*:(?!=)", text, re.MULTILINE):
                return Suggestion(f"{program} {target}", name)
    return None


def _node_script(folder: Path) -> Suggestion | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        script = json.loads(_text_of(folder / "package.json"))["scripts"]["test"]
        if "no test specified" not in script:  # `npm init` writes a script that only fails.
            commands = [command for name, command in _NODE_COMMANDS.items() if (folder / name).exists()]
            return Suggestion(commands[0] if commands else "npm test", "package.json")
    return None


def _pytest(folder: Path) -> Suggestion | None:
    sources = [name for name in ("pyproject.toml", "setup.cfg") if "pytest" in _text_of(folder / name)]
    sources += [name for name in _PYTEST_FILES if (folder / name).exists()]
    for pattern in _PYTHON_TESTS:
        sources += sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))
    if not sources:
        return None
    pythons = [name for name in (".venv/bin/python", "venv/bin/python") if (folder / name).exists()]
    return Suggestion(f"{pythons[0] if pythons else 'python3'} -m pytest -q", sources[0])


def _by_file(folder: Path) -> Suggestion | None:
    for name, command in _BY_FILE.items():
        if (folder / name).is_file():
            return Suggestion(command, name)
    return None
