import json

import pytest

from tests.support.policy import decision
from workbench.core.errors import SettingsError
from workbench.policy.rule_matching import escape_glob
from workbench.util import path_names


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


@pytest.mark.parametrize("ignores_case", [True, False])
def test_where_the_disk_ignores_case_restrictions_do_and_permissions_do_not(
    verdict, home, monkeypatch, ignores_case
):
    monkeypatch.setattr(path_names, "IGNORES_CASE", ignores_case)
    verdicts = [
        verdict("Read", "SECRETS/k", deny=["Read(secrets/)"]),
        verdict("Write", "PROD.cfg", mode="edits", deny=["Edit(prod.cfg)"]),
        verdict("Read", "~/.SSH/config", allow=["Read(~/**)"]),
        verdict("Read", "~/library/keychains/login", allow=["Read(~/**)"]),
    ]
    assert verdicts == (["deny", "deny", "ask", "ask"] if ignores_case else ["allow"] * 4)
    assert verdict("Write", "NOTES.md", allow=["Edit(notes.md)"]) == "ask"


def test_on_windows_a_backslash_in_a_rule_separates_folders(verdict, monkeypatch):
    monkeypatch.setattr(path_names, "IS_WINDOWS", True)
    assert verdict("Read", "src/app.py", deny=[r"Read(src\app.py)"]) == "deny"
    assert verdict("Read", "src/app.py:stream", deny=["Read(*.py)"]) == "deny"
    rule = f"Edit({escape_glob('a[1].txt')})"
    assert [verdict("Write", name, allow=[rule]) for name in ("a[1].txt", "a1.txt")] == ["allow", "ask"]
