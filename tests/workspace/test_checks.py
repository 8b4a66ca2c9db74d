"""Suggesting a check, and finding `path:line` in what tools and models really write."""

import pytest

from tests.support.history import make_files
from workbench.workspace.checks.locations import messages_in
from workbench.workspace.checks.suggest import suggest_check

NAMES = ["src/shop.py", "src/my cart.ts", "pkg/a/util.go", "pkg/b/util.go", "pkg/b/main.go", "src/main.rs"]


@pytest.mark.parametrize(
    ("output", "found"),
    [
        ("src/shop.py:12: error: Name undefined", [("src/shop.py", 12, "error: Name undefined")]),
        ("./src/shop.py:3:80: E501 too long", [("src/shop.py", 3, "E501 too long")]),
        ("src/my cart.ts(4,7): error TS2322: no", [("src/my cart.ts", 4, "error TS2322: no")]),
        ("    main.go:9: got 1, want 2", [("pkg/b/main.go", 9, "got 1, want 2")]),
        ("error[E0308]: mismatched\n --> src/main.rs:2:5", [("src/main.rs", 2, "error[E0308]: mismatched")]),
        (
            '  File "{folder}/src/shop.py", line 5, in total\n    1 / 0\nZeroDivisionError: division by zero',
            [("src/shop.py", 5, "ZeroDivisionError: division by zero")],
        ),
        ("src/shop.py:5: in total\n    x\nE   NameError: no x", [("src/shop.py", 5, "NameError: no x")]),
        (
            ">   x\nE   assert 1 == 2\nE    + where\n\nsrc/shop.py:5: AssertionError",
            [("src/shop.py", 5, "assert 1 == 2")],
        ),
        ("src/shop.py:1: twice\nsrc/shop.py:1: twice", [("src/shop.py", 1, "twice")]),
        ("util.go:1: in which package?\nother/src/shop.py:1: no\n/usr/lib/shop.py:1: no\nat 12:30:01", []),
        ("../src/shop.py:3: from a subfolder", [("src/shop.py", 3, "from a subfolder")]),
        ("file://{folder}/src/my%20cart.ts:2:3\nTypeError: no", [("src/my cart.ts", 2, "TypeError: no")]),
        ("shop.py:1: this is the one at the top", []),
    ],
)
def test_messages_are_found_in_the_output_of_common_tools(folder, output, found):
    make_files(folder, {"shop.py": ""})
    assert messages_in(output.replace("{folder}", str(folder)), folder, NAMES) == found


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Makefile": "all:\n\ntest: all\n\tpytest\n", "pytest.ini": ""}, "make test"),
        ({"Makefile": "test := 1\n", "go.mod": ""}, "go test ./..."),
        ({"package.json": '\ufeff{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, None),
        ({"package.json": "[broken"}, None),
        ({"package.json": '{"scripts": 3}'}, None),
        ({"tests/test_a.py": "", ".venv/bin/python": ""}, ".venv/bin/python -m pytest -q"),
        ({"pyproject.toml": "[tool.pytest.ini_options]"}, "python3 -m pytest -q"),
        ({"Cargo.toml": ""}, "cargo test --offline"),
        ({"README.md": ""}, None),
    ],
)
def test_a_check_is_suggested_from_the_projects_files(folder, files, command):
    make_files(folder, files)
    suggestion = suggest_check(folder)
    assert (suggestion and suggestion.command) == command
