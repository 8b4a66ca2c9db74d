"""Settings as people write them: read right, or refused with the line and the cause."""

import json

import pytest

from workbench.config.project_state import load_project_state
from workbench.config.settings import load_settings, save_settings
from workbench.core.errors import SettingsError

CLEAN = '{\n  "theme": "dark",\n  "permissions": {"deny": ["Read(mes données/)"]}\n}\n'
LOOSE = "// See https://a.test\n/* é\n */" + CLEAN.replace("]}", ",],}, // last")


@pytest.fixture
def written(home):
    def write(content):
        home.config.mkdir(exist_ok=True)
        home.settings_file.write_bytes(content.encode() if isinstance(content, str) else content)
        return home

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_end_with_comments_commas_and_copied_spaces(written, encoding, ending):
    home = written(LOOSE.replace("\n  ", "\n\xa0 ").replace("\n", ending).encode(encoding))
    settings = load_settings(home)
    assert (settings.permissions.deny, settings.notice) == (("Read(mes données/)",), "")
    assert home.appearance() == "dark"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{\r"a": 1\r"b": 2}', "line 3: Expecting ',' delimiter, but found '\"'"),
        ("\n/* mine\n" + CLEAN, "line 2: This comment never ends"),
        ('{\n"editor": "C:\\Users"}', "line 2: A backslash must be written twice"),
        ('{\n"editor": "vi\n}', "line 2: A closing quote is missing"),
        ("```json\n{}", "line 1: Expecting value, but found '`'"),
        ("\n[]", "line 2: it must hold one JSON object"),
        ('{\n"a": ' + "1" * 5000 + "}", "line 2: a number is too long"),
        (CLEAN.encode("cp1252"), "line 3: it is not UTF-8 or UTF-16; save it as UTF-8"),
        ('{"permissions": {\n"deny": "Bash"}}', "line 2: permissions.deny: it must be a list"),
        ('{"permissions": {"deny": ["Edit",\n"Bash (rm *)"]}}', "line 2: permissions.deny: 'Bash (rm *)'"),
        ('{"permissions": {"deny": ["Bash(rm *"]}}', "(did you mean Bash(rm *)?)"),
        ('{"permissions": {"deny": ["WebFetch(https://a.test/b)"]}}', "as in WebFetch(domain:a.test)"),
        ('{"hooks": {"Stop": [\n{"command": "x"}]}}', "line 2: hooks.Stop.hooks: it is missing"),
        ('{"env": {"a": "b",\n"c": null}}', "line 2: env.c: it must be text"),
        ('{"profiles": {"a": {\n"thinking": "hihg"}}}', "line 2: profiles.a.thinking: it must be 'off'"),
        ('{\n"theme": "drak"}', "line 2: theme: it must be 'system', 'light' or 'dark' (did you mean dark?)"),
        ('{\n"provider": "olama"}', "line 2: provider: There is no provider 'olama' (did you mean ollama?)"),
        (
            '{"limits": {\n"maxTurn": 3}}',
            "line 2: limits.maxTurn: Workbench does not know this setting (did you mean maxTurns?)",
        ),
        ('{"profiles": {"a": {"baseURL": ""}}}', "(did you mean baseUrl?)"),
        ('{"traces": {"endpiont": ""}}', "(did you mean endpoint?)"),
        ('{"permissions": {"deny": ["Bash"],\n"deny": []}}', "line 2: permissions.deny: it is on line 1 too"),
        (
            '{"permissions": {"ask": ["Bash"]},\n"permissions": {}}',
            "line 2: permissions: it is on line 1 too",
        ),
        ('{"hooks": {"Stop": [{"hooks": []}],\n"Stop": []}}', "line 2: hooks.Stop: it is on line 1 too"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_is_broken_is_named_with_file_line_and_cause(written, content, words):
    home = written(content)
    with pytest.raises(SettingsError) as raised:
        load_settings(home)
    assert str(raised.value).startswith(f"Correct {home.settings_file}, line ")
    assert words in str(raised.value)


def test_a_link_that_leads_nowhere_is_not_taken_for_no_rules(home):
    home.config.mkdir()
    home.settings_file.symlink_to("moved.json")
    with pytest.raises(SettingsError, match="it is a broken symbolic link"):
        load_settings(home)


def test_a_folders_choices_are_named_with_their_line(written, folder):
    home = written("")
    home.folders_file.write_text(json.dumps({"/a": {}, str(folder): {"permissions": {"deny": 1}}}, indent=1))
    with pytest.raises(SettingsError, match=r"folders.json, line 5: .*permissions.deny: it must be a list"):
        load_project_state(home, folder)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{\n"permisions": {}}', "ignores them: permisions on line 2 (did you mean permissions?)."),
        ('{"deny": []}', "deny on line 1 (did you mean permissions.deny?)"),
        ('{"permissions": {\n"aks": []}}', "permissions.aks on line 2 (did you mean ask?)"),
        ('{"permissions": {"defaultMode": "acceptEdit"}}', "no mode acceptEdit (did you mean acceptEdits?)"),
        ('{"hooks": {\n"preToolUse": []}}', "hooks.preToolUse on line 2 (did you mean PreToolUse?)"),
        ('{"hooks": {"Stop": [{"matchers": "", "hooks": []}]}}', "(did you mean matcher?)"),
        ('{"hooks": {"Stop": [{"hooks": [{},\n{"gaurd": true}]}]}}', "gaurd on line 2 (did you mean guard?)"),
        ('{"mcpServers": {"a": {"arg": []}}}', "mcpServers.a.arg on line 1 (did you mean args?)"),
        ('{"statusLine": {}}', "ignores them: statusLine on line 1."),
        ('{"theme": "dark",\n"theme": "light"}', "an earlier one of that name: theme on line 2."),
    ],
)
def test_a_misspelt_key_is_named_with_the_nearest_and_the_file_still_loads(written, content, words):
    home = written(content)
    assert words in load_settings(home).notice
    assert str(home.settings_file) in load_settings(home).notice


def test_a_key_that_is_repeated_over_and_over_is_named_once(written):
    home = written("{" + '"model": "a",' * 5000 + f'"model": "{"b" * 500_000}"}}')
    assert load_settings(home).notice.endswith("of that name: model on line 1.")


def test_what_only_annotates_or_repeats_itself_is_not_pointed_out(written):
    home = written(
        """{"$schema": "a", "//": "b", "//": "c", "limits": {"max_turns": 2},
        "permissions": {"deny": ["Bash"], "deny": ["Bash"]},
        "hooks": {"PostToolUseFailure": [{"hooks": [{"command": "x", "async": true, "if": "Bash"}]}]}}"""
    )
    assert load_settings(home).notice == ""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_saving_keeps_the_comments_inside_a_value_that_changes(written, ending):
    before = """{
  "limits": {
    // Was 10.
    "maxTurns": 20,
    "maxCalls": 5
  },
  "permissions": {
    "deny": [
      "Edit",
      "Bash(rm *)" // Never again.
    ]
  }
}"""
    after = """{
  "limits": {
    // Was 10.
    "maxTurns": 30
  },
  "permissions": {
    "deny": [
      "Bash(rm *)", // Never again.
      "WebFetch"
    ],
    "ask": []
  },
  "theme": "dark"
}"""
    home = written(before.replace("\n", ending))
    permissions = {"deny": ("Bash(rm *)", "WebFetch"), "ask": []}
    save_settings(home, limits={"maxTurns": 30}, permissions=permissions, theme="dark")
    assert home.settings_file.read_bytes().decode() == after.replace("\n", ending)


def test_saving_says_so_when_it_would_lose_a_comment(written):
    home = written(text := '{"mcpServers": {"a": {"command": "x" /* mine */}}}')
    with pytest.raises(SettingsError, match=r"lose the comments within 'mcpServers\.a'"):
        save_settings(home, mcp_servers={})
    assert home.settings_file.read_text() == text
