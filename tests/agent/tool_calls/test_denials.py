"""A Read or Edit denial holds on every road, and keys stay out of runs."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from tests.support.history import commit_all, git, make_files, texts
from tests.support.model_server import bash, call, edit, read, write
from tests.support.runs import question, reply, workbench_in_process
from workbench.config.settings import save_settings
from workbench.core.options import Options
from workbench.providers.api_keys import save_key
from workbench.workspace.project_config import read_project_config

SECRET = "hush-hush\n"
DENY = ["Read(config/prod.yml)"]


def was_sent(runs):
    return any(b"hush-hush" in body for body in runs.server.bodies)


@pytest.mark.parametrize("road", ["import", "link", "hard link", "subfolder"])
@pytest.mark.parametrize("rule_in", ["run", "settings", "folder"])
async def test_s3_instructions_leave_out_what_is_denied_and_say_so(runs, folder, home, road, rule_in):
    make_files(folder, {"secrets/db.txt": SECRET, "sub/a": "plain"})
    if road == "import":
        (folder / "CLAUDE.md").write_text("See @secrets/db.txt")
    elif road == "hard link":
        os.link(folder / "secrets/db.txt", folder / "AGENTS.md")
    else:
        (folder / ("AGENTS.md" if road == "link" else "sub/AGENTS.md")).symlink_to(folder / "secrets/db.txt")
    permissions, options = {"deny": ["Read(secrets/)"]}, {}
    if rule_in == "settings":
        save_settings(home, permissions=permissions)
    elif rule_in == "folder":
        make_files(folder, {".claude/settings.json": json.dumps({"permissions": permissions})})
        options = {"trusted": read_project_config(folder, home.config).digest}
    else:
        options = permissions
    await runs.complete(read("sub/a"), **options)
    assert not was_sent(runs)
    assert ["the rule Read(secrets/) covers it" in notice.text for notice in runs.of_type("notice")] == [True]


@pytest.mark.parametrize("target", ["config/prod.yml", ".env"])
async def test_a_command_file_that_links_to_what_may_not_be_read_is_skipped(runs, folder, home, target):
    make_files(folder, {target: SECRET, ".claude/commands/other.md": "Fine."})
    (folder / ".claude/commands/show.md").symlink_to(folder / target)
    await runs.complete(prompt="/show", deny=DENY, trusted=read_project_config(folder, home.config).digest)
    assert not was_sent(runs)
    assert "show.md is skipped" in runs.of_type("notice")[0].text


@pytest.mark.parametrize(
    ("mode", "move"),
    [
        ("auto", "mv config conf"),
        ("auto", "x=config; mv $x conf"),
        ("auto", "cp -r config conf"),
        ("auto", "mkdir conf; x=config/prod.yml; ln $x conf/"),
        ("bypass", "mv config conf"),
        ("bypass", "cp -r config conf"),
        ("bypass", "git mv config conf"),
        ("bypass", "ln -s config conf"),
    ],
)
async def test_s4_a_denied_file_cannot_be_reached_under_a_new_name(runs, folder, mode, move):
    commit_all(folder, {"config/prod.yml": SECRET, "config/other": "plain"})
    await runs.complete(bash(move), bash("cat conf/prod.yml"), read("conf/prod.yml"), mode=mode, deny=DENY)
    assert not was_sent(runs)
    assert (folder / "config/prod.yml").read_text() == SECRET


@pytest.mark.parametrize(
    ("mode", "move"),
    [
        ("auto", "x=app/config; mv $x app/conf"),
        ("auto", "x=app; mv $x b"),
        ("bypass", "mv app b"),
        ("bypass", "rm -r app"),
    ],
)
async def test_s4_a_file_under_an_edit_denial_cannot_be_moved_or_removed(runs, folder, mode, move):
    make_files(folder, {"app/config/prod.yml": "fixed"})
    await runs.complete(bash(move), mode=mode, deny=["Edit(app/config/prod.yml)"])
    assert texts(folder) == {"app/config/prod.yml": "fixed"}


@pytest.mark.parametrize(
    "command", ["cp new/prod.yml config/", "mv new/prod.yml config", "rmdir config; mv -T new b"]
)
async def test_a_file_cannot_be_moved_into_a_place_under_an_edit_denial(runs, folder, command):
    make_files(folder, {"new/prod.yml": "new"})
    (folder / "config").mkdir()
    (result,) = await runs.complete(bash(command), deny=["Edit(config/prod.yml)", "Edit(b/prod.yml)"])
    assert result.startswith("Denied")


async def test_with_the_home_folder_open_keys_can_be_neither_moved_out_nor_planted(runs, tmp_path):
    runs.folder = tmp_path.resolve() / "user"
    make_files(runs.folder, {".config/gh/hosts.yml": SECRET})
    commands = (
        "x=.config; mv $x moved",
        "cat moved/gh/hosts.yml",
        "x=.ssh; mkdir $x && touch $x/authorized_keys",
    )
    await runs.complete(*map(bash, commands), mode="auto")
    assert not was_sent(runs)
    assert texts(runs.folder) == {".config/gh/hosts.yml": SECRET}


async def test_pinned_folders_still_let_other_files_be_renamed_and_linked(runs, folder):
    make_files(folder, {"config/prod.yml": SECRET, "config/a": "a", "certs/x.crt": SECRET})
    command = "ln config/a b && perl -e 'rename(q(config/a), q(c)) or die' && mv certs keys"
    await runs.complete(bash(command), mode="auto", deny=[*DENY, "Read(*.crt)"])
    assert set(texts(folder)) == {"config/prod.yml", "b", "c", "keys/x.crt"}


@pytest.mark.parametrize("mode", ["auto", "bypass"])
async def test_a_hard_link_is_the_same_file_to_the_rules(runs, folder, mode):
    make_files(folder, {"config/prod.yml": SECRET, "fixed": "fixed"})
    os.link(folder / "config/prod.yml", folder / "alias")
    os.link(folder / "fixed", folder / "second")
    calls = [read("alias"), call("Grep", pattern="h.sh"), bash("cat alias"), bash("grep -r h.sh .")]
    calls += [read("second"), edit("second", "fixed", "changed"), bash("echo x > second")]
    if mode == "auto":
        calls.append(bash("x=alias; cat $x; x=second; echo x > $x"))
    await runs.complete(calls, mode=mode, deny=[*DENY, "Edit(fixed)"])
    assert not was_sent(runs)
    assert (folder / "fixed").read_text() == "fixed"


@pytest.mark.parametrize("mode", ["plan", "auto", "bypass"])
async def test_git_does_not_print_a_denied_file(runs, folder, mode):
    commit_all(folder, {"config/prod.yml": SECRET, 'old "one".crt': SECRET, "a": "old\n"})
    git(folder, "rm", "-q", 'old "one".crt')
    commit_all(folder, {"config/prod.yml": SECRET * 2})
    make_files(folder, {"config/prod.yml": SECRET * 3, "a": "new\n"})
    commands = [
        "git diff",
        "git log -p",
        "git show",
        "git diff HEAD~1",
        "git grep h.sh HEAD",
        "git show HEAD:a",
    ]
    commands += ["git show HEAD:config/prod.yml", "cd config && git show HEAD:./prod.yml; cd .."]
    if mode == "plan":  # Where everything runs unasked, these are beyond what a rule can see.
        commands += [
            f"git show {git(folder, 'rev-parse', 'HEAD:config/prod.yml')}",
            "git diff HEAD:config HEAD~1:config",
        ]
        commands.append(f"git grep h.sh {git(folder, 'rev-parse', 'HEAD:config')}")
    results = await runs.complete(list(map(bash, commands)), mode=mode, deny=[*DENY, "Read(*.crt)"])
    assert not was_sent(runs)
    assert ("+new" in results[0], results[5]) == (True, "old")


async def test_git_in_a_script_or_a_preview_does_not_print_a_hidden_file(runs, folder):
    commit_all(folder, {"config/prod.yml": SECRET, ".env": SECRET})
    (folder / "script").write_text("git diff")
    (result,) = await runs.complete(bash("sh script"), mode="auto", deny=DENY)
    run = await runs.start(bash("sh script"), deny=DENY)
    await reply(run, approved=False, preview=True)
    for output in (result, (await question(run)).proposal.rehearsal.output):
        assert (output.count("Binary files"), "hush" in output) == (2, False)


async def test_ripgrep_is_not_led_to_an_ignored_secret_by_its_own_ignore_file(runs, folder):
    commit_all(folder, {".gitignore": "prod.yml\n", "config/prod.yml": SECRET, ".ignore": "!prod.yml\n"})
    assert (await runs.complete(bash("rg h.sh"), deny=DENY))[0].startswith("Denied")


@pytest.mark.parametrize(
    "command",
    [
        "x=.workbench; mkdir $x && echo '{}' > $x/settings.json",
        "x=.mcp.json; echo '{}' > $x",
        "x=sub/.Git; mkdir -p $x",
        "x=init; git $x",
        "mkdir d; x=.claude; mv d $x",
        "x=.agents; ln -s sub $x",
        "x=.mcp.json; ln -s $x l; echo '{}' > l",
        "x=.mcp.json; ln sub/a $x",
        "x=.mcp.json; cd sub; exec 3< ..; x=/dev/fd/3/$x; touch $x",
        "x=a.lock; touch sub/$x",
        "mkdir c; touch c/prod.yml; x=config; mv c $x",
        'x=.mcp.json; (setsid sh -c "sleep 0.05; touch $x" &) | cat',
    ],
)
async def test_a_protected_path_cannot_be_created_in_the_sandbox(runs, folder, command):
    make_files(folder, {"sub/a": ""})
    (result,) = await runs.complete(
        bash(command), mode="auto", deny=["Edit(*.lock)", "Edit(config/prod.yml)"]
    )
    assert "Permission denied" in result
    assert {path.name for path in folder.rglob("*")} <= {"sub", "a", "d", "l", "c", "prod.yml"}


async def test_ordinary_files_and_a_repository_in_tmp_can_be_created_in_the_sandbox(runs, folder):
    command = "mkdir -p a/.github; seq 200 | xargs -P8 -I{} touch a/{}; mv a b; "
    command += "x=init; git $x -q /tmp/r; echo ok > /dev/stdout"
    assert await runs.complete(bash(command), mode="auto") == ["ok"]
    assert len(texts(folder)) == 200


async def test_s2_a_bundle_leaves_out_secrets_and_denied_files_and_says_so(runs, folder, tmp_path, capfd):
    private = {".env": "hush-hush 1", "id_rsa": "hush-hush 2", "config/prod.yml": "hush-hush 3"}
    private |= {"tls.pem": "PRIVATE KEY hush-hush", "copy of env": "hush-hush 1"}
    make_files(folder, private | {"a": "old", "cert.pem": "certificate"})
    await runs.complete(
        read("a"), edit("a", "old", "new"), bash("x=.env; rev $x >> $x.local; rm $x"), deny=DENY
    )
    run_id = runs.events[0].run
    status, _, told = await workbench_in_process(
        capfd, "runs", "export", run_id, "--output", tmp_path / "out"
    )
    assert (status, ".env, .env.local, config/prod.yml, id_rsa, tls.pem" in told) == (0, True)
    with zipfile.ZipFile(tmp_path / "out") as bundle:
        assert not any(b"hush-hush" in bundle.read(name) for name in bundle.namelist())

    runs.engine.store.delete(run_id)  # This store still has the blobs, which the import must not use.
    await runs.engine.import_runs(tmp_path / "out", Options())
    imported = await runs.reopen(run_id)
    assert texts(Path(imported.summary.folder)) == {"a": "new", "cert.pem": "certificate"}


async def test_s5_other_profiles_keys_are_hidden_in_results_prompts_and_titles(runs, folder, home, keyring):
    other = {"baseUrl": "https://other.example/v1", "model": "m", "headers": {"X-Token": "hush-hush-2"}}
    save_settings(home, profiles={"other": other})
    save_key(home, other["baseUrl"], "hush-hush-1", in_file=False)
    make_files(folder, {"a": "hush-hush-1 hush-hush-2\nrest\n"})
    prompt = "Use hush-hush-1 or sk-unknown0123456789"
    printed, _, overwritten = await runs.complete(
        bash("cat a"), read("a"), write("a", "[key] [key]\n"), prompt=prompt
    )
    assert printed == "[key] [key]\nrest"
    assert "not seen in full (1)" in overwritten
    assert [run.title for run in runs.engine.store.summaries()] == ["Use [key] or [key]"]
    assert runs.server.messages[0]["content"] == "Use [key] or sk-unknown0123456789"
    assert not any("hush-hush" in event.to_json() for event in runs.events)
    assert "API keys" in runs.of_type("notice")[0].text


@pytest.mark.parametrize("mode", ["plan", "auto", "bypass"])
@pytest.mark.parametrize("pattern", ["secrets/**", "secrets/", "secrets", "**/secrets/**", "sec*/*.txt"])
async def test_a_rule_on_a_link_to_a_folder_covers_that_folder(runs, folder, mode, pattern):
    commit_all(folder, {"vault/db.txt": SECRET, "other": "plain"})
    (folder / "secrets").symlink_to("vault")
    calls = [read("other"), read("vault/db.txt"), read("secrets/db.txt"), call("Grep", pattern="h.sh")]
    calls += [bash("cat vault/db.txt"), bash("grep -r h.sh vault"), bash("git show")]
    if mode == "auto":
        calls.append(bash("x=vault; cat $x/db.txt"))
    results = await runs.complete(calls, mode=mode, deny=[f"Read({pattern})"])
    assert "plain" in results[0]
    assert not was_sent(runs)


@pytest.mark.parametrize(
    ("command", "is_denied"),
    [
        ("git restore config/prod.yml", True),
        ("git restore .", True),
        ("git -C config restore prod.yml", True),
        ("git checkout HEAD -- config", True),
        ("git checkout config/prod.yml", True),
        ("git rm -f config/prod.yml", True),
        ("git mv config/prod.yml other.yml", True),
        ("find . -name '*.yml' -delete", True),
        ("find config -type f -delete", True),
        ("sort -o config/prod.yml a", True),
        ("sort --output=config/prod.yml a", True),
        ("dd if=a of=config/prod.yml", True),
        ("git restore --staged config/prod.yml", False),
        ("git rm --cached config/prod.yml", False),
        ("git checkout -b topic", False),
        ("find . -name '*.pyc' -delete", False),
        ("sort -o a config/prod.yml", False),
    ],
)
async def test_an_edit_denial_binds_common_commands_that_write(runs, folder, command, is_denied):
    commit_all(folder, {"config/prod.yml": "committed", "a": "other"})
    make_files(folder, {"config/prod.yml": "mine"})
    (result,) = await runs.complete(bash(command), deny=["Edit(config/prod.yml)"])
    assert result.startswith("Denied") == is_denied
    assert (folder / "config/prod.yml").read_text() == "mine"
