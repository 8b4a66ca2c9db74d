"""Skills and slash commands, the user's and the project's."""

import pytest

from tests.support.model_server import bash, call, read, write
from tests.support.runs import answer, skill, workbench
from workbench.util.front_matter import parse_front_matter


def offered(server, number=-1):
    return {tool["function"]["name"] for tool in server.requests[number]["tools"]}


async def test_a_skill_narrows_until_the_next_message_and_never_widens(runs, home, folder):
    path = skill(home.config, "tidy", "Sort the imports.", "allowed-tools: Read Bash(touch a*)")
    (path.parent / "notes.md").write_text("More notes.")
    run = await runs.start(
        [call("Skill", name="tidy"), write("early", "")],
        [read(path.parent / "notes.md"), bash("touch b"), bash("touch a")],
        allow=["Edit"],
    )
    assert (await answer(run)).proposal.text == "touch a"
    await run.wait()
    assert b"Sort the imports." not in runs.server.bodies[0]
    assert offered(runs.server) == {"Read", "Bash", "Skill", "Task"}
    assert [each.is_error for each in runs.of_type("tool.finished")] == [False, True, False, True, False]
    assert [each.name for each in folder.iterdir()] == ["a"]
    await run.send("More.")
    await run.wait()
    assert "Write" in offered(runs.server)


def test_the_folders_skills_need_trust_and_win_and_a_broken_one_is_named(server, folder, tmp_path):
    skill(tmp_path / "user" / ".claude", "deploy", "At home.")
    skill(folder / ".agents", "deploy", "In the folder.")
    skill(folder / ".claude", "bad", "", "allowed-tools: [unclosed")
    for flags, body in (([], "At home."), (["--trust"], "In the folder.")):
        server.script(call("Skill", name="deploy"))
        done = workbench("run", "Go", "--base-url", server.url, "--model", "m", *flags, cwd=folder)
        assert server.results[0].endswith(body)
    assert "bad/SKILL.md is skipped: line 5" in done.err


@pytest.mark.parametrize(
    ("written", "description"),
    [
        ("Use when: it's [late]", "Use when: it's [late]"),
        (">\n  Two\n  lines", "Two lines\n"),
        ('"a: b"', "a: b"),
        ("a\n  b: c", "a b: c"),
    ],
)
def test_descriptions_as_people_write_them(written, description):
    fields, body = parse_front_matter(f"---\ndescription: {written}\nx: [1]\n---\nBody")
    assert ({each.key: each.value for each in fields}, body) == (
        {"description": description, "x": ["1"]},
        "Body",
    )


async def test_a_command_is_filled_in_and_any_other_slash_is_left_alone(runs, home):
    (home.config / "commands").mkdir(parents=True)
    (home.config / "commands" / "fix.md").write_text("Fix issue $ARGUMENTS, with a test.")
    await runs.complete(prompt="/fix 12")
    assert "Fix issue 12, with a test." in runs.server.messages[1]["content"]
    await runs.complete(prompt="/etc/hosts is wrong")
    assert runs.server.messages == [{"role": "user", "content": "/etc/hosts is wrong"}]


async def test_a_skill_can_narrow_reading_to_some_paths(runs, home, folder):
    skill(home.config, "docs", "Read.", "allowed-tools: Read(*.md)")
    for name in ("a.md", "b.txt"):
        (folder / name).write_text("text")
    results = await runs.complete(call("Skill", name="docs"), [read("a.md"), read("b.txt")])
    assert [each[:7] for each in results[1:]] == ["1\ttext", "Not run"]
