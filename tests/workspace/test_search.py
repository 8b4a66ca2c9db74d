"""Both search back ends see the same files, and say what they did not search."""

import os
import random
import shutil
import time

import pytest

from tests.support.history import git, make_files
from tests.support.model_server import call
from workbench.util.file_stamps import file_stamp, is_recent
from workbench.workspace.search import grep, left_out
from workbench.workspace.search.find_files import find_files
from workbench.workspace.search.grep_query import GrepQuery

RIPGREP = shutil.which("rg")
FOLDERS = ["", "src/", "src/lib/", "build/", "a b/", "[id]/", "vendor/", "vendor/src/"]
NAMES = ["a.py", "b.log", "keep.log", ".hidden", "x{1}.txt", "#c", "é.py", "lib", "1 ", "n\nl.log"]
PATTERNS = [
    *("*", "!*/", "*.log", "!keep.log", "build/", "/src", "src/*", "!src/lib", "**/lib", "lib/", "src/**"),
    *("*.{py,log}", "[ab].*", "[^a].log", "\\#c", "#c", "vendor/**/a.py", "/*", "!*.py", "\\[id]", "a b"),
    *("[[:digit:]]\\ ", "*/a.py", "project/src/a.py", "project", "**/src/*.log", "*.py[cod]", "a.py  "),
]


def never(_):
    return False


def found_by(program, root, monkeypatch, pattern="needle", **fields):
    monkeypatch.setattr(grep, "find_program", lambda *_: program)
    return grep.search(GrepQuery(pattern, root, root, never, never, **fields), 1000)


def scatter_ignore_files(rng, folders, name=".gitignore"):
    for folder in rng.sample(folders, min(3, len(folders))):
        make_files(folder, {name: "\n".join(rng.sample(PATTERNS, rng.randint(1, 4))) + "\n"})


def random_project(rng, root):
    paths = rng.sample(
        [folder + name for folder in FOLDERS for name in NAMES if name != "lib" or folder != "src/"], 40
    )
    make_files(root, dict.fromkeys(paths, "needle\n"))
    folders = [root / name for name in FOLDERS if (root / name).is_dir()]
    scatter_ignore_files(rng, folders)
    return folders


@pytest.mark.skipif(not RIPGREP, reason="ripgrep is not installed")
@pytest.mark.parametrize("seed", range(25))
def test_n8_both_back_ends_list_the_same_files_whatever_lies_around(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    root = tmp_path / "outer" / "project"
    folders = random_project(rng, root)
    around = [root.parent, tmp_path]
    scatter_ignore_files(rng, around)
    for name in (".ignore", ".rgignore"):
        scatter_ignore_files(rng, [*around, *folders], name)
    for repository in rng.sample([*around, *folders], rng.randint(0, 3)):
        scatter_ignore_files(rng, [repository], ".git/info/exclude")
    make_files(
        tmp_path, {"user/.config/git/ignore": "*.py\n", "user/rgrc": "--follow\n", "far/a.py": "needle\n"}
    )
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(tmp_path / "user" / "rgrc"))
    for name, target in {"to folder": tmp_path / "far", "to.py": tmp_path / "far/a.py", "loop": root}.items():
        (rng.choice(folders) / name).symlink_to(target)
    (root / "late binary").write_text("needle\n" + "text\n" * 30_000 + "\0")

    for start, globs in ((root, ()), (rng.choice(folders), (rng.choice(["*.py", "src/**", "!*.log"]),))):
        with_ripgrep = found_by(RIPGREP, start, monkeypatch, globs=globs, first_only=True)
        assert with_ripgrep == found_by(None, start, monkeypatch, globs=globs, first_only=True)
        listed = find_files(start, root, globs[0] if globs else "*", 1000, never).paths
        assert [line.path for line in with_ripgrep.lines] == [
            path for path in listed if os.path.basename(path) in NAMES
        ]


def test_the_files_are_those_that_git_does_not_ignore(tmp_path):
    git(tmp_path, "init", "-q")
    rng = random.Random(0)
    projects = [tmp_path / f"{number}" / "project" for number in range(60)]
    for project in projects:
        random_project(rng, project)
        scatter_ignore_files(rng, [project.parent])
    by_git = git(tmp_path, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    assert find_files(tmp_path, tmp_path, "*", 10_000, never).paths == sorted(by_git)


@pytest.fixture(params=["ripgrep", "python"])
def back_end(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setenv("PATH", "")
    elif not RIPGREP:
        pytest.skip("ripgrep is not installed")


async def test_n8_n12_a_result_says_what_was_not_searched(runs, folder, back_end):
    files = {".gitignore": "api/\n*.log\n", "api/.git/HEAD": "", "api/a.py": "needle\n", "b.py": "other\n"}
    make_files(
        folder,
        files | {"c.log": "", "private.log": "", "blob": "\0", "denied": "", "../far/d.py": "needle\n"},
    )
    (folder / "shared").symlink_to("../far")
    (folder / "old.txt").write_bytes("# coding: gbk\n价格\n".encode("gbk"))
    nothing, something, inside, no_file, legacy, named, no_type = await runs.complete(
        [
            call("Grep", pattern="needle"),
            call("Grep", pattern="other"),
            call("Grep", pattern="needle", path="api"),
            call("Glob", pattern="a.py"),
            call("Grep", pattern="价格"),
            call("Grep", pattern="价格", path="old.txt"),
            call("Grep", pattern="other", type="cobol"),
        ],
        deny=["Read(private.log)", "Read(denied)"],
    )
    folders = (
        "[Not searched: api/ (ignored repositories); shared (links). To look into one, give it as path.]"
    )
    assert nothing.splitlines() == [
        "No matches.",
        folders.replace("shared", "c.log (ignored by .gitignore); shared"),
        "[Not searched: blob (binary files). To look into one, give it as path.]",
        "[Not searched: 1 file that may hold secrets, or that a rule restricts.]",
    ]
    assert (something, no_file) == (f"b.py:1:other\n{folders}", f"No files match.\n{folders}")
    assert (inside, named) == ("api/a.py:1:needle", "old.txt:2:价格")
    assert "not UTF-8 were searched as bytes, so only ASCII text can match in them: old.txt." in legacy
    assert "No file was searched, since none matches *.cobol." in no_type


def test_a_plain_folder_needs_no_note_and_a_huge_one_gets_a_general_one(folder, monkeypatch):
    make_files(folder, {"a": "x\n", "b\u202fc.txt": "x\n"})
    assert found_by(None, folder, monkeypatch, "é").notes == []
    for program in (RIPGREP, None):
        assert len(found_by(program, folder, monkeypatch, "x", globs=("b c.*",)).lines) == 1
    monkeypatch.setattr(left_out, "_MAX_INSPECTED_FILES", 1)
    encoding, others = found_by(None, folder, monkeypatch, "é").notes
    assert "not UTF-8" in encoding
    assert "any binary files" in others


def test_a_search_sees_every_change_of_a_folder_that_an_earlier_one_listed(tmp_path, monkeypatch):
    def found():
        return find_files(tmp_path, tmp_path, "*.py", 10, never).paths

    def age_folders():
        # A folder that changed a moment ago is never remembered.
        deadline = time.monotonic() + 10
        while is_recent(file_stamp(tmp_path / "src"), time.time_ns()):
            assert time.monotonic() < deadline

    make_files(tmp_path, {"src/a.py": "", "src/b.py": "", ".gitignore": ""})
    age_folders()
    assert found() == ["src/a.py", "src/b.py"]
    with monkeypatch.context() as patched:
        patched.setattr(os, "scandir", None)
        assert found() == ["src/a.py", "src/b.py"]

    before = os.stat(tmp_path / "src")
    (tmp_path / "src/a.py").rename(tmp_path / "src/c.py")
    os.utime(tmp_path / "src", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found() == ["src/b.py", "src/c.py"]
    age_folders()
    assert found() == ["src/b.py", "src/c.py"]
    (tmp_path / ".gitignore").write_text("b.py\n")
    assert found() == ["src/c.py"]
