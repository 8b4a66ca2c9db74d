"""An MCP server for tests, written by hand so that it starts at once. Its arguments say how it behaves."""

import base64
import json
import os
import subprocess
import sys
import time
from pathlib import Path

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
WAV = base64.b64encode(b"RIFF$\0\0\0WAVEfmt " + bytes(28)).decode()
TREE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}}
ODD = {
    "type": "object",
    "$defs": {"tree": TREE},
    "anyOf": [{"properties": {"root": {"$ref": "#/$defs/tree"}}}],
}
tools = {name: {"type": "object"} for name in ("echo", "media", "grow", "fail", "die")} | {
    "odd.name/" * 9: ODD
}


UNTIDY_TOOLS = [
    {"name": "no-schema", "description": 5, "annotations": "none", "outputSchema": {"type": "array"}},
    {"description": "It has no name."},
    {"name": "rows", "inputSchema": {"properties": {"any": True}, "required": [1]}},
]
ROWS = {
    "content": [
        {"type": "text", "text": "Found 2 rows.", "annotations": {"priority": 9}},
        {"type": "hologram"},
    ],
    "structuredContent": [{"id": 1}, {"id": 2}],
}


def ask_client(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": "asked", "method": method, "params": params}), flush=True)
    return next(message for message in map(json.loads, sys.stdin) if message.get("id") == "asked")["result"]


def called(name, arguments):
    if name == "rows":
        return ROWS
    if name == "where":
        arguments = {"cwd": os.getcwd(), "args": sys.argv[2:], "debug": os.environ.get("DEBUG")}
    if name == "confirm":
        form = {"type": "object", "properties": {}}
        arguments = [ask_client("elicitation/create", message="Delete?", requestedSchema=form) for _ in "12"]
    if name == "die":
        os._exit(7)
    if name == "grow":
        tools["late"] = {"type": "object"}
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}), flush=True)
    media = [
        {"type": "image", "data": PNG, "mimeType": "image/png"},
        {"type": "audio", "data": WAV, "mimeType": "audio/wav"},
    ]
    content = media if name == "media" else [{"type": "text", "text": json.dumps(arguments)}]
    return {"content": content, "isError": name == "fail"} | (
        {"structuredContent": arguments} if name == "echo" else {}
    )


def answer(message):
    method, given = message["method"], message.get("params") or {}
    at = int(given.get("cursor") or 0)
    page = [{"name": name, "inputSchema": schema} for name, schema in list(tools.items())[at : at + 2]]
    offers = {"tools": {"listChanged": True}, "prompts": {}, "resources": {}}
    results = {
        "initialize": lambda: {
            "protocolVersion": "2025-06-18",
            "capabilities": offers,
            "serverInfo": {"name": "t", "version": "1"},
        },
        "tools/list": lambda: {"tools": page} | ({"nextCursor": str(at + 2)} if at + 2 < len(tools) else {}),
        "tools/call": lambda: called(given["name"], given.get("arguments") or {}),
        "resources/list": lambda: {"resources": [{"uri": "notes://a", "name": "Notes"}]},
        "resources/read": lambda: {"contents": [{"uri": given["uri"], "text": "Noted."}]},
        "prompts/list": lambda: {
            "prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]
        },
        "prompts/get": lambda: {
            "messages": [
                {"role": "user", "content": {"type": "text", "text": f"Greet {given['arguments']['who']}."}}
            ]
        },
    }
    if "untidy" in sys.argv:
        del results["prompts/list"]
        results["tools/list"] = lambda: {"tools": UNTIDY_TOOLS}
    unknown = {"error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": message["id"]} | (
        {"result": results[method]()} if method in results else unknown
    )


def settings(*arguments):
    return {"command": sys.executable, "args": ["-S", __file__, *map(str, arguments)]}


if __name__ == "__main__":
    kind, *more = [*sys.argv[1:], ""]
    if kind == "more":
        tools |= {name: {"type": "object"} for name in ("where", "confirm")}
    if kind == "many":
        schema = {"type": "object", "properties": {"size": {"type": "integer"}, "label": {"type": "string"}}}
        tools = {f"tool{number}": schema for number in range(int(more[0]))}
    if kind == "broken" and not Path(more[0]).exists():
        sys.exit("The token is missing.")
    if kind == "parent":
        child = subprocess.Popen(["sleep", "300"], start_new_session=True, stdout=subprocess.DEVNULL)
        with open(more[0], "a") as pids:
            print(os.getpid(), child.pid, file=pids)
    while kind == "silent" or (kind == "slow" and not Path(more[0]).exists()):
        time.sleep(0.01)
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(json.dumps(answer(message)), flush=True)
    if kind == "parent":
        time.sleep(300)
