"""Each target takes any bytes, and raises only if a parser breaks its word."""

import io
import json
import re
import tempfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path

from workbench.agent.history.export import export_run
from workbench.agent.history.fork_import import import_runs
from workbench.config.app_dirs import AppDirs
from workbench.config.settings import Settings
from workbench.config.settings_file import JsonFile
from workbench.config.settings_warnings import describe_warnings
from workbench.core import events as ev
from workbench.core.errors import SettingsError
from workbench.core.messages import Message, ToolCall
from workbench.core.options import Options
from workbench.core.rules import Rule, split_rule
from workbench.policy.rule_matching import matchers_of
from workbench.policy.shell.parser import parse_script
from workbench.providers.sse import SseDecoder
from workbench.store.store import Store
from workbench.tools.definitions.parser import parse_definition
from workbench.util import jsonc, jsonc_edit
from workbench.workspace.files import digest


def sse(data: bytes) -> None:
    """However the stream is split, its events are those of a plain reading."""
    step, stream = 1 + sum(data[:1]) % 9, data[1:]
    blocks = re.split(rb"\n\n+", re.sub(rb"\r\n?", b"\n", stream))
    plain = [b"\n".join(re.findall(rb"(?m)^(?:\xef\xbb\xbf)?data: ?(.*)", block)) for block in blocks]
    decoder = SseDecoder()
    events = [each for at in range(0, len(stream), step) for each in decoder.feed(stream[at : at + step])]
    assert events + decoder.flush() == list(filter(None, plain))


def rules(data: bytes) -> None:
    text, _, subject = data.decode(errors="surrogateescape").partition("\n")
    try:
        split_rule(text)
    except ValueError:
        return
    for verdict in ("deny", "allow"):
        with suppress(SettingsError):
            for matcher in matchers_of(Rule(verdict, text, "run", "/shop"), [Path("/shop")]):
                matcher.is_for(subject), matcher.matches(subject), matcher.covers(f"/shop/{subject}", True)


def front_matter(data: bytes) -> None:
    try:
        entry = parse_definition("skills", Path("a/SKILL.md"), data)
    except ValueError as error:
        assert re.match(r"line \d+: ", str(error))  # noqa: PT017
    else:
        "".join([entry.name, entry.description, *(entry.tools or ())]).encode()


def settings(data: bytes) -> None:
    """Also that saving sets exactly the values that it is given."""
    try:
        file = JsonFile(Path("settings.json"), data)
        file.validated(Settings, file.content)
    except SettingsError as error:
        assert ", line " in str(error)  # noqa: PT017
        return
    describe_warnings(file, Settings)
    values = {"theme": "dark", "permissions": {"deny": ["Edit", "Bash"], "ask": []}}
    try:
        saved = jsonc_edit.with_values(file.text, values) if file.content else json.dumps(values)
    except ValueError as error:
        assert "would lose" in str(error)  # noqa: PT017
        return
    got, wanted = json.loads(jsonc.to_strict_json(saved)), file.content | values
    assert json.dumps(got, sort_keys=True) == json.dumps(wanted, sort_keys=True)


def shell(data: bytes) -> None:
    script = parse_script(command := data.decode(errors="replace"))
    assert script.commands or script.unclear or not command
    assert all(0 <= start <= end <= len(command) for start, end in script.unclear)
    assert script.unclear or not re.search(r"`|\$\(", re.sub(r"(?s)[#'\\].*", "", command))


def _zipped(data: bytes) -> bytes:
    """From the members, parted by NUL bytes. `@N` stands for the digest of the Nth."""
    members = data.split(b"\0")
    for index in reversed(range(len(members))):
        name = digest(members[index]).encode()
        members[:index] = [each.replace(b"@%d" % index, name) for each in members[:index]]
    names = [
        "workbench.json",
        "events.jsonl",
        "fragments.jsonl",
        *(f"blobs/{digest(m)}" for m in members[3:]),
    ]
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, member in dict(zip(names, members, strict=False)).items():
            bundle.writestr(name, member)
    return file.getvalue()


def bundle(data: bytes) -> None:
    """What is imported can be listed, opened and exported."""
    with tempfile.TemporaryDirectory() as root:
        (path := Path(root, "a.workbench")).write_bytes(data if data.startswith(b"PK") else _zipped(data))
        store = Store((home := AppDirs(Path(root), Path(root, "data"))).data)
        for run_id in import_runs(store, home, path, Options()).added:
            assert store.summaries()
            with closing(store.open(run_id, check_all=True)) as log:
                log.branch()
                export_run(home, log, store.blobs, "markdown", Path(root, "a.md"))
            assert not store.notices


def _bundles() -> list[bytes]:
    call = ToolCall(id="c", name="Read", args={"file_path": "a"})
    events = [
        ev.RunCreated(title="t", folder="/f", options=Options(), system_prompt=""),
        ev.UserMessage(message=Message.of("user", "Go")),
        ev.RequestStarted(number=1, fragments=[(1, 1)], model="m", url="", size=1, tools=()),
        ev.ReplyFinished(message=Message(role="assistant", blocks=(call,)), usage={}, cost=0.5, turn=1),
        ev.ToolFinished(
            call_id="c", name="Read", decided_by="user", text="x", summary="", is_error=False, value=1
        ),
        ev.CheckpointTaken(tree="@3", moment="after", files=1, new_bytes=1),
        ev.Rewound(to=2, conversation=True, files=False, status="completed"),
        ev.RunFinished(status="completed"),
    ]
    stamped = (
        each.model_copy(update={"run": "a" * 12, "seq": n, "time": 1.0}) for n, each in enumerate(events, 1)
    )
    lines = "".join(f"{each.to_json()}\n" for each in stamped).encode()
    listing = b'{"a":["file","@4",420,1],"l":["link","a",0,0],"d":["folder","@5",493,0]}'
    members = b"\0".join([b'{"format":2}', lines, b'"a"\n', listing, b"x", b"{}"])
    return [members, _zipped(members)]


_SKILL = rb"""---
name: a
description: Use when: x # y
allowed-tools: Read, Bash(git *)
x: &a [1, {b: "\u00e9"}]
y: *a
z: |
  t
---
Body"""
_SETTINGS = b"""// a
{"permissions": {/* b */ "deny": ["Bash(a)", // c
 "Edit",], "allow": [], "allow": ["Read"]}, "profiles": {"p": {"thinking": 2, "baseUrl": "http://a:1"}},
 "hooks": {"Stop": [{"matcher": "a{1}", "hooks": [{"command": "x", "if": "Bash"}]}]},
 "limits": {"maxTurns": 1}, "mcpServers": {"a": {"args": [1]}}}"""
_RULES = [
    b"Bash(git * x:*)\ngit a x",
    b"Read(~/a/**/[b-c]?.\\*)\na/b",
    b"Edit(//x/*)",
    b"WebFetch(domain:*.\xc3\xa9.org)",
    b"mcp__a__*",
]

TARGETS = {
    "sse": (sse, lambda: [b"1data: a\r\ndata:b\n\n: c\r\rdata: d"]),
    "rules": (rules, lambda: _RULES),
    "front-matter": (front_matter, lambda: [_SKILL]),
    "settings": (settings, lambda: [_SETTINGS]),
    "shell": (
        shell,
        lambda: [b"a \"b\" 'c' >d 2>&1 && e $(f `g`) | h <<E\n$(i)\nE\nfor x in y; do z; done # c"],
    ),
    "bundle": (bundle, _bundles),
}
