"""How Windows spells paths. `tests/windows` tries the same on a disk."""

import pytest

from workbench.util.path_names import split_windows_rule, usual_windows_spelling


@pytest.mark.parametrize(
    "path",
    [
        r"c:\x\y",
        "/c/x/y",
        "/cygdrive/c/x/y",
        r"\\?\C:\x\y",
        r"\\.\c:\x\y",
        r"\\localhost\c$\x\y",
        "C:/x./y. ",
        "C:/x/y::$DATA",
    ],
)
def test_every_name_of_a_file_becomes_one(path):
    assert usual_windows_spelling(path) == "C:/x/y"


def test_other_paths_keep_their_meaning():
    paths = [r"..\a\.\b", r"\\?\UNC\server\share\a", "/code/a", "console.log"]
    assert list(map(usual_windows_spelling, paths)) == [
        "../a/./b",
        "//server/share/a",
        "/code/a",
        "console.log",
    ]


@pytest.mark.parametrize(
    "word", ["HEAD:src/a.py", "https://example.org/a", "--format=%h:%s", "//./pipe/x", "...", ""]
)
def test_a_word_of_a_command_that_is_no_path_stays(word):
    assert usual_windows_spelling(word) == word


@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        *((pattern, ("C:/", "/x/*")) for pattern in ("C:/x/*", r"c:\x\*", "/C:/x/*", "//C:/x/*", "//c/x/*")),
        (r"\\server\share\x", ("//server/share/", "/x")),
        (r"conf\k.txt", ("", "conf/k.txt")),
        ("/c/x", ("", "/c/x")),
        ("//**/.env", ("", "//**/.env")),
    ],
)
def test_a_rule_may_begin_with_a_drive_or_a_share(pattern, parts):
    assert split_windows_rule(pattern) == parts
