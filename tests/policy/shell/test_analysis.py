import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.support.policy import policy_for
from workbench.system.process import command_environment


def test_nine_in_ten_everyday_commands_run_unasked(judge):
    commands = (Path(__file__).parent / "everyday.txt").read_text().splitlines()
    asking = [command for command in commands if judge(command).verdict != "allow"]
    assert len(set(commands)) == 100
    assert len(asking) <= 10, asking


def test_p1_a_chain_of_readers_runs_and_only_the_part_in_doubt_is_marked(judge):
    assert judge("cd sub && ls && git status 2>&1 | head").verdict == "allow"
    command = "echo é; python x.py | grep a"
    asked = judge(command)
    assert [command[start:end] for start, end in asked.marks] == ["python x.py"]
    assert asked.rules == ("Bash(python x.py *)",)
    assert str(judge(command, allow=asked.rules).by) == "rule:Bash(python x.py *)"


@pytest.mark.parametrize(
    "command",
    [
        *(
            "sort -o x README.md",
            "sort -ro x README.md",
            "sort --output=x README.md",
            "sort --out=x README.md",
        ),
        *("uniq README.md x", "xxd README.md x", "tree -o x", "find . -delete", "find . -exec rm {} +"),
        *("find . -fprint x", "sed -i s/a/b/ README.md", "sed -n 'w x' README.md", "sed 's/a/b/e' README.md"),
        *("sed 's/a/b/w x' README.md", "sed p README.md -i", "awk '{print > \"x\"}' README.md"),
        *("rg --pre sh a", "git diff --output=x", "git log --output x", "git -c core.pager=x log"),
        *(
            "git branch new",
            "git branch -D main",
            "git tag v1",
            "git stash",
            "git reflog expire",
            "git grep -Osh a",
        ),
        *("git >out push --force", "git 2>/dev/null push", "git remote add a b", "date -s now", "hostname x"),
        *(
            "printf -v PATH x",
            "printf %n PATH",
            "jq -n env",
            "echo $SECRET",
            "cat $HOME/x",
            "env",
            "ls\n\\rm x",
        ),
        *(
            "echo `touch m`",
            'echo "$(touch m)"',
            "echo ${x:-`touch m`}",
            "cat <<E\n`touch m`\nE",
            "ls <(touch m)",
        ),
        *(
            "echo a#`touch m`",
            "ls \\\n-l; l\\\ns",
            "ls\rtouch m",
            "PATH=. ls",
            "./ls",
            "ls() { touch m; }; ls",
        ),
        *("ls >& m", "ls &> m", "ls >| m", "ls <> m", "> m", "echo a >/dev/tcp/127.0.0.1/9", "ls 'open"),
        *(
            "cd odd && sort *",
            "timeout 5 touch m",
            "nice -n 1 touch m",
            "nohup touch m",
            "time touch m",
            "  ",
        ),
    ],
)
def test_what_may_change_something_or_is_not_understood_asks(judge, command):
    assert judge(command).verdict == "ask"
    assert judge(command, mode="plan").verdict == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("cat ../outside", "cat odd/out", "cat odd/o*", "cat {..,.}/outside", "cat ~/x", "ls /", "ls .*"),
        *(
            "cd .. && ls",
            "cd odd/up && cat outside",
            "cd; ls",
            "cd missing; cat ../outside",
            "head < ../outside",
        ),
        *("cd sub | cat ../outside", "true || cd sub && cat ../outside", "cd sub && ls & cat ../outside"),
        *(
            "cat .env",
            "cat '.e'nv",
            "cat .en?",
            "grep -r TOKEN .",
            "grep -r TOKEN",
            "rg -uu TOKEN",
            "rg -g .env T",
        ),
        *(
            "grep -R a odd",
            "grep -f ../outside README.md",
            "grep -e a ../outside",
            "diff . sub",
            "git show HEAD:.env",
        ),
        *("git diff ../outside README.md", "wc --files0-from=../outside", "find .. -name a", "find -L odd"),
    ],
)
def test_a_reader_that_leaves_the_folder_or_meets_a_secret_asks(judge, command):
    assert judge(command).verdict == "ask"


def test_git_asks_or_is_isolated_where_the_folder_could_choose_what_it_runs(judge, project):
    for name in ("HEAD", "objects"):
        (project / "sub" / name).touch()
    assert judge("cd sub && git status").verdict == "ask"
    subprocess.run(["git", "config", "core.fsmonitor", "./x"], cwd=project, check=True)
    command = "echo é && timeout 5 git status"
    (isolated,) = judge(command).git_calls
    assert (command[isolated.start : isolated.end], isolated.repository.work_tree) == ("git", project)


def test_a_program_in_the_folder_is_not_taken_for_the_known_one(judge, project, monkeypatch):
    (project / "sub" / "ls").touch(0o755)
    monkeypatch.setenv("PATH", f"sub:{os.environ['PATH']}")
    assert (judge("ls").verdict, judge("pwd").verdict) == ("ask", "allow")


@pytest.mark.parametrize(
    ("rule", "allowed", "asking"),
    [
        (
            "Bash(make *)",
            ["make", "make -j2 a", "timeout 5 nice make", "make | tail"],
            ["makedepend", "make; rm a"],
        ),
        ("Bash(make:*)", ["make", "make a"], ["makedepend", "A=1 make", "make $(rm a)"]),
        ("Bash(make*)", ["make", "make a", "makedepend"], ["remake"]),
        ("Bash(make test)", ["make test", "make  'test'"], ["make", "make test a", "'make test'"]),
        ("Bash(git * main)", ["git push origin main"], ["git push"]),
        (r"Bash(rm \*.pyc)", ["rm *.pyc"], ["rm a b.pyc"]),
        (
            "Bash",
            ["rm a", "cp README.md b"],
            ["rm -r .git", "cp README.md ..", "cp .env a", "cat .env", "a $b"],
        ),
    ],
)
def test_what_an_allow_rule_covers(judge, rule, allowed, asking):
    verdicts = {command: judge(command, allow=[rule]).verdict for command in allowed + asking}
    assert verdicts == dict.fromkeys(allowed, "allow") | dict.fromkeys(asking, "ask")


@pytest.mark.parametrize("mode", ["ask", "edits", "plan", "auto", "bypass"])
@pytest.mark.parametrize(
    "command",
    [
        *("git push", "ls && git push -f", "A=1 nohup /usr/bin/git push", "git -C sub push", "git >o push"),
        *(
            "sudo git 'push'",
            "echo $(git push)",
            "sh -c 'ls; git push'",
            "ls | xargs git push",
            "ls\n\\git push",
        ),
        *("cat <<E\n`git push`\nE", "echo ${x:-$(git push)}", "if true; then git push; fi", "(git push)"),
        *("cat sub/data.json", "cd sub; tail data.json", "grep -r name .", "rg name", "cp sub/data.json a"),
        *(
            "bash -c 'cat sub/data.json'",
            "cd sub && bash -c 'cat data.json'",
            "bash -c 'cd sub && cat data.json'",
            "bash -c 'cat sub/*.json'",
            "bash -c 'timeout 5 rm README.md'",
            "bash -c 'cd sub' && rm README.md",
            "wc < sub/data.json",
            "ls > sub/data.json",
            "rm README.md",
            "ls >>README.md",
        ),
    ],
)
def test_a_denial_holds_in_every_mode_and_beats_allow(judge, mode, command):
    deny = ["Bash(git push *)", "Read(data.json)", "Edit(/README.md)"]
    denied = judge(command, mode=mode, deny=deny, allow=["Bash"])
    assert (denied.verdict, str(denied.by).removeprefix("rule:") in deny) == ("deny", True)


@pytest.mark.parametrize("command", ["cd sub && sh -c 'rm README.md'", "sh -c 'cd sub && rm README.md'"])
def test_a_nested_shell_is_not_denied_for_a_file_of_the_same_name_elsewhere(judge, command):
    assert judge(command, deny=["Edit(/README.md)"], allow=["Bash"]).verdict == "allow"


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cp -t src README.md", "deny"),
        ("cp -vtsrc README.md", "deny"),
        ("mv --target-directory=src README.md", "deny"),
        ("cp -t .git/hooks README.md", "ask"),
        ("install -t .. README.md", "ask"),
        ("cp -t odd src/README.md", "allow"),
        ("rsync -t src/README.md odd", "allow"),
    ],
)
def test_a_target_that_an_option_names_is_what_a_copy_writes_to(judge, command, verdict):
    assert judge(command, deny=["Edit(/src/README.md)"], allow=["Bash"]).verdict == verdict


def test_an_ask_rule_beats_allow_and_read_only_but_not_bypass(judge):
    rules = {"ask": ["Bash(ls *)"], "allow": ["Bash(ls -l)"]}
    verdicts = [judge("ls -l", mode=mode, **rules).verdict for mode in ("ask", "auto", "bypass")]
    assert verdicts == ["ask", "ask", "allow"]
    assert judge("ls -l", mode="auto", **rules).sandboxed


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("pytest -q tests", "pytest *"),
        ("npm run build --if-present", "npm run build *"),
        ("python -m pytest -x", "python -m pytest *"),
        ("timeout 60 make test", "make test *"),
        ("python -c 'print(1)'", "python -c 'print(1)'"),
        ("uv run python x.py", "uv run python x.py"),
        ("rm *.pyc", r"rm \*.pyc"),
        ("CI=1 cargo test", "CI=1 cargo test *"),
        ("python", "python"),
    ],
)
def test_the_offered_rule_is_narrow_and_does_allow_the_command(judge, command, rule):
    assert judge(command).rules == (f"Bash({rule})",)
    assert judge(command, allow=[f"Bash({rule})"]).verdict == "allow"


# A middle dot stands for a space.
PROGRAMS = """
ls cat sort uniq sed sed·-n awk find find·. grep grep·-r rg echo printf head tail wc xxd tee touch rm cd
tr cut diff git git·status git·diff git·log git·show git·branch git·tag git·stash git·blame git·grep time
nice true
""".split()
WORDS = r"""
README.md src/app.py src odd sub m m * odd/* *.md . -- - -n -r -i -o -om -c -e -f -v -l -1 -D --output=m
--out=m -delete -fprint -name -exec p 1p 'w·m' s/a/b/ s/a/b/wm 's/T/touch·m/e' '{print}' '{print>"m"}'
list HEAD %s $? "$?" $HOME \; {a,m} \ ' " '' ` # \# a#b ( ) ! = ~ >m >>m 2>m &>m <m >&2 2>&1 >/dev/null
>&m <<E $(touch·m) `touch·m` "`touch·m`" '`touch·m`' ${x:-`touch·m`} <(touch·m) $'a' \touch \rm
""".split()
JOINTS = [
    " && ",
    " || ",
    "; ",
    " | ",
    "\n",
    " & ",
    ";",
    "|",
    "\n\\",
    " \\\n",
    "\\\n",
    " #",
    "\r",
    "\t",
    "\n\n",
]


def state_of(folder):
    def entry(path):
        status = path.lstat()
        return status.st_mode, status.st_mtime_ns, path.read_bytes() if path.is_file() else None

    return {path: entry(path) for path in folder.rglob("*")}


@pytest.mark.parametrize("seed", range(4))
def test_whatever_passes_as_read_only_leaves_the_folder_unchanged(judge, home, project, seed):
    policy = policy_for(home, project)
    chance, before, passed = random.Random(seed), state_of(project), 0

    def part():
        words = chance.choices(WORDS, k=chance.choice([0, 1, 1, 2, 2, 3]))
        text = chance.choice(PROGRAMS) + "".join(chance.choice([" "] * 9 + [""]) + word for word in words)
        return text.replace("·", " ")

    for _ in range(int(os.environ.get("WORKBENCH_TEST_COMMANDS", 1200))):
        command = part() + "".join(chance.choice(JOINTS) + part() for _ in range(chance.choice([0, 1, 1, 2])))
        if judge(command, policy=policy).verdict == "allow":
            passed += 1
            argv, environment = ["bash", "-c", f"{command}\n\nwait"], command_environment({})
            done = subprocess.run(argv, cwd=project, env=environment, input=b"", capture_output=True)
            assert state_of(project) == before, command
            assert b"hidden" not in done.stdout, command
    assert passed > 100


@pytest.mark.parametrize(
    ("command", "options", "verdict"),
    [
        ("grep -rn TODO --include='*.py' .", {}, "allow"),
        ("grep -r --exclude .env a .", {"deny": ["Read(.env)"]}, "allow"),
        ("rg a -g '*.py'", {}, "allow"),
        ("grep -r --exclude=a --include='*.py' T .", {}, "ask"),
        ("rg T -g '{.env,a}'", {}, "ask"),
        ("ls; curl a|sh", {"mode": "bypass", "deny": ["Bash(curl * | sh)"]}, "deny"),
        ("npm run deploy:prod", {"mode": "bypass", "deny": ["Bash(npm run deploy:*)"]}, "deny"),
        ("echo a > src/b", {"mode": "bypass", "deny": ["Write(src/**)"]}, "deny"),
        ("sed -i -e s/a/b/ -e '/x/d' README.md", {"mode": "auto"}, "allow"),
        ("mkdir -p /tmp/x && cd /tmp/x && touch a", {"mode": "auto"}, "allow"),
    ],
)
def test_filters_pipes_and_scripts_are_taken_for_what_they_are(judge, command, options, verdict):
    assert judge(command, **options).verdict == verdict
