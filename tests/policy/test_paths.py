import json

import pytest

from tests.support.policy import decision
from workbench.core.errors import SettingsError


@pytest.fixture
def verdict(home, project):
    def of(tool, path, **options):
        return decision(
            home, project, tool, {"url" if tool == "WebFetch" else "file_path": path}, **options
        ).verdict

    return of


@pytest.mark.parametrize(
    ("pattern", "covered", "others"),
    [
        ("*.py", ["a.py", "src/app.py", "sub/../src/app.py", "alias"], ["a.pyc"]),
        ("./README.md", ["README.md"], ["sub/README.md"]),
        ("/src/*.py", ["src/app.py"], ["src/deep/a.py", "sub/src/a.py"]),
        ("src/**", ["src/deep/a", "alias"], ["srcs/a"]),
        ("sub/", ["sub/data.json", "src/sub/a"], ["subs"]),
        ("**/data.*", ["sub/data.json", "data.csv"], ["data"]),
        ("~/notes/**", ["~/notes/a"], ["notes/a"]),
        ("../outside", ["odd/out"], ["outside"]),
        ("alias", ["alias"], ["README.md"]),
    ],
)
def test_what_a_path_pattern_covers(verdict, project, pattern, covered, others):
    (project / "alias").symlink_to("src/app.py")
    for tool in ("Read", "Edit", "Write"):
        verdicts = {
            path: verdict(tool, path, mode="bypass", deny=[f"Read({pattern})"]) for path in covered + others
        }
        assert verdicts == dict.fromkeys(covered, "deny") | dict.fromkeys(others, "allow")


def test_one_slash_is_relative_to_the_settings_and_two_are_absolute(verdict, home, project):
    home.config.mkdir()
    deny = ["Read(/README.md)", f"Read(/{project}/src/**)"]
    home.settings_file.write_text(json.dumps({"permissions": {"deny": deny}}))
    paths = ["README.md", str(home.config / "README.md"), "src/app.py"]
    assert [verdict("Read", path) for path in paths] == ["allow", "deny", "deny"]


@pytest.mark.parametrize("mode", ["ask", "edits", "auto"])
def test_what_always_asks_asks_whatever_is_allowed(verdict, home, project, mode):
    (project / "tls.pem").write_text("-----BEGIN PRIVATE KEY-----")
    (project / "ca.pem").write_text("-----BEGIN CERTIFICATE-----")
    options = {"mode": mode, "allow": ["Edit", "Read"]}
    written = [
        ".git/config",
        "sub/.claude/a",
        ".workbench/hooks/a.py",
        ".mcp.json",
        "../a",
        str(home.settings_file),
    ]
    secrets = [
        ".env",
        "sub/.env.local",
        "id_ed25519",
        "tls.pem",
        "~/.ssh/config",
        str(home.config / "keys.json"),
    ]
    assert {verdict("Write", path, **options) for path in written} == {"ask"}
    assert {verdict("Read", path, **options) for path in secrets} == {"ask"}
    assert {
        verdict("Read", path, **options) for path in (".env.example", "id_rsa.pub", "ca.pem", "../outside")
    } == {"allow"}
    assert verdict("Write", "new", **options) == "allow"


def test_an_added_folder_is_treated_as_the_runs_own(verdict, project):
    (added := project.parent / "added").mkdir()
    options = {"mode": "edits", "added_folders": [str(added)], "deny": ["Read(*.db)"]}
    paths = ["../added/a", "../added/.git/a", "../added/a.db", "../outside"]
    assert [verdict("Write", path, **options) for path in paths] == ["allow", "ask", "deny", "ask"]


def test_domains(verdict):
    rules = {
        "allow": ["WebFetch(domain:a.test)", "WebFetch(domain:*.b.test)"],
        "deny": ["WebFetch(domain:x.b.test)"],
    }
    hosts = ["A.test.:8080", "sub.a.test", "a.test.c.test", "y.b.test", "x.b.test"]
    assert [verdict("WebFetch", f"https://{host}/", **rules) for host in hosts] == [
        "allow",
        "ask",
        "ask",
        "allow",
        "deny",
    ]


@pytest.mark.parametrize("rule", ["Bash(ls", "", "WebFetch(a.test)", "Read(a\\)"])
def test_a_bad_rule_is_named(verdict, rule):
    with pytest.raises((SettingsError, ValueError), match=r"rule|domain"):
        verdict("Read", "a", deny=[rule])
