"""Skills, subagents, commands and instructions as people write them."""

from pathlib import Path

import pytest

from workbench.tools.definitions.loader import read_definitions
from workbench.tools.definitions.parser import parse_definition
from workbench.workspace.instructions import read_instructions
from workbench.workspace.project_config import read_project_config

SKILL = "---\nname: café\ndescription: Fixes #12.\nallowed-tools: Read, Bash(git tag *)\n---\nTag it.\n"


def entry(text, kind="skills"):
    return parse_definition(kind, Path("a/SKILL.md"), text.encode() if isinstance(text, str) else text)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize(
    "written",
    [
        SKILL.replace("\n", "\r\n").encode("utf-16"),
        SKILL.replace("\n", "\r").encode("utf-8-sig"),
        "\n" + SKILL,
        SKILL.replace(": ", ":\xa0").replace("git ", "git\xa0"),
        SKILL.replace("é", "e\u0301"),
        SKILL.replace("12.", "12. # Say more").replace("*)", "*) # Note: narrow"),
        SKILL.replace("name", "when_to_use: Use when: asked\nmetadata: {a: b}\nname"),
    ],
    ids=range(7),
)
def test_a_skill_reads_the_same_however_it_was_saved(written):
    read = entry(written)
    assert (read.name, read.description, read.body) == ("café", "Fixes #12.", "Tag it.")
    assert (read.tools, read.warnings) == (("Read", "Bash(git tag *)"), ())


def test_markdown_in_a_legacy_encoding_is_loaded_and_the_first_damaged_line_is_named(home, folder):
    read = entry(SKILL.encode("cp1252"))
    assert (read.body, read.tools) == ("Tag it.", ("Read", "Bash(git tag *)"))
    assert read.warnings == ("line 2: some characters are lost, since it is not saved as UTF-8",)
    put(folder / "AGENTS.md", "Use tabs.\nCafé rules.".encode("cp1252"))
    assert "Use tabs." in read_instructions(folder, home.config, no_rule).text
    assert (
        "AGENTS.md, line 2: some characters are lost"
        in read_instructions(folder, home.config, no_rule).problems[0]
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("allowed-tools: Bash (git *)", "line 3: a bracket among its tools"),
        ("allowed-tools: Bash(git *", "line 3: a bracket among its tools"),
        ("allowed-tools: {a: b}", "line 3: its tools are neither"),
        ("allowed-tools: Read\nallowed-tools: Edit", "line 4: allowed-tools is on line 3 too"),
        ("x: \0", "line 3: it holds a byte that is not text"),
        ("name: [a]", "line 3: its name must be text"),
        ("x: \x1b", "line 3: it holds a character that is not text"),
        ('x: "\\UFFFFFFFF"', "line 3: an escape is no character"),
        ("x:\n\t- a", "line 4: found character '\\t'"),
    ],
)
def test_broken_front_matter_is_named_with_its_line(line, words):
    with pytest.raises(ValueError, match="line") as raised:
        entry(f"---\ndescription: d\n{line}\n---\n")
    assert str(raised.value).startswith(words)


def test_a_misspelt_key_is_named_with_the_nearest():
    with pytest.raises(ValueError, match=r"line 2: descripton is ignored \(did you mean description\?\)"):
        entry("---\ndescripton: d\n---\n")
    assert entry("---\ndescription: d\nlicense: MIT\nallowed_tools: Read\n---\n").warnings == (
        "line 4: allowed_tools is ignored (did you mean allowed-tools?)",
    )
    assert entry(
        "---\ndescription: d\nallowed-tools: Read\ndisallowedTools: Bash\n---\n", "agents"
    ).warnings == ("line 3: allowed-tools is ignored (did you mean tools?)",)


def test_files_are_found_in_any_letter_case_and_one_too_big_is_no_prompt(home, folder):
    put(home.config / "skills" / "a" / "skill.MD", SKILL)
    put(folder / ".claude" / "commands" / "fix.MD", "Fix it.")
    put(folder / ".claude" / "commands" / "._fix.md", b"\0\5\x16\7")
    put(big := folder / ".claude" / "commands" / "big.md", "x" * 1_000_001)
    library = read_definitions(home.config, read_project_config(folder, home.config), no_rule)
    assert (list(library.skills), list(library.commands)) == (["café"], ["fix"])
    assert library.problems == [f"{big} is skipped: it is over the limit of 1 MB."]


def test_instructions_import_paths_with_spaces_and_say_what_is_left_out(home, folder):
    put(folder / "CLAUDE.MD", "Ask @alice.\r\n@mes\\ règles.md @../outside @logo".encode("utf-16"))
    put(folder / "mes règles.md", "Use tabs.")
    put(folder.parent / "outside", "Hidden.")
    put(folder / "logo", b"\0\0\1")
    assert read_instructions(folder, home.config, no_rule).text.endswith(
        "@logo\n\n## mes règles.md\nUse tabs."
    )
    assert read_instructions(folder, home.config, no_rule).problems == [
        f"The instructions in {folder}/../outside are left out: it leads outside {folder}.",
        f"The instructions in {folder}/logo are left out: it is not text.",
    ]


def no_rule(path):
    return ""
