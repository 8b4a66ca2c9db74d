"""A small ACP agent that follows a script. It runs as a program, and imports nothing of Workbench.

Its one argument is a folder. `script.json` there holds its turns, each a list of steps, and a few switches.
It appends every message that it gets to `received.jsonl`.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HOME = Path(sys.argv[1])
# As in real agents, the choice that must not be taken comes first.
OPTIONS = [
    {"optionId": f"id-{kind}", "name": kind, "kind": kind}
    for kind in ("allow_always", "reject_once", "allow_once")
]
MODES = [{"id": name, "name": name.title()} for name in ("auto", "default", "plan")]


class Agent:
    def __init__(self):
        self.script = json.loads((HOME / "script.json").read_text())
        self.session = ""
        self.mode = "auto"
        self.model = "small"
        self.count = 0

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def receive(self):
        line = sys.stdin.readline()
        if not line:
            sys.exit(0)
        with open(HOME / "received.jsonl", "a") as received:
            received.write(line)
        return json.loads(line)

    def update(self, kind_of_update, **fields):
        update = {"sessionUpdate": kind_of_update, **fields}
        self.send(method="session/update", params={"sessionId": self.session, "update": update})

    def say(self, text, kind="agent_message_chunk"):
        self.update(kind, content={"type": "text", "text": text})

    def request(self, method, **params):
        self.count += 1
        self.send(id=self.count, method=method, params={"sessionId": self.session, **params})
        while "method" in (message := self.receive()):
            self.answer(message)
        return message

    def serve(self):
        for line in self.script.get("banner", ()):
            print(line, flush=True)
        while True:
            self.answer(self.receive())

    def answer(self, message):
        if "id" not in message or "method" not in message:
            return
        result = getattr(self, message["method"].replace("/", "_"))(**message["params"])
        self.send(id=message["id"], **(result if "error" in result else {"result": result}))

    def initialize(self, **_):
        methods = [
            {"id": "browser", "name": "In the browser"},
            {"id": "tty", "name": "By a code", "type": "terminal", "args": ["--login"]},
        ]
        capabilities = {"loadSession": True, "promptCapabilities": {"image": True}}
        return {
            "protocolVersion": self.script.get("version", 1),
            "agentCapabilities": capabilities,
            "authMethods": methods,
        }

    def authenticate(self, **params):
        (HOME / "login").write_text(params["methodId"])
        return {}

    def config_options(self):
        models = [{"value": name, "name": name.title()} for name in ("small", "large")]
        return [
            {
                "id": "m",
                "name": "Model",
                "category": "model",
                "type": "select",
                "currentValue": self.model,
                "options": models,
            }
        ]

    def opened(self):
        self.update(
            "available_commands_update", availableCommands=[{"name": "compact", "description": "Shorten."}]
        )
        return {
            "modes": {"currentModeId": self.mode, "availableModes": MODES},
            "configOptions": self.config_options(),
        }

    def session_new(self, **_):
        if self.script.get("needs_login") and not (HOME / "login").exists():
            return {"error": {"code": -32000, "message": "Authentication required"}}
        self.session = f"session-{time.time_ns()}"
        (HOME / self.session).touch()
        return {"sessionId": self.session, **self.opened()}

    def session_load(self, **params):
        self.session = params["sessionId"]
        if not (HOME / self.session).exists():
            return {"error": {"code": -32002, "message": "Resource not found"}}
        self.say("Replayed.")
        return self.opened()

    def session_set_mode(self, **params):
        self.mode = params["modeId"]
        return {}

    def session_set_config_option(self, value, **_):
        self.model = value
        return {"configOptions": self.config_options()}

    def session_prompt(self, **_):
        steps = self.script["turns"].pop(0) if self.script["turns"] else ["Done."]
        (HOME / "script.json").write_text(json.dumps(self.script))
        for step in steps:
            if isinstance(step, str):
                self.say(step)
            else:
                getattr(self, f"step_{step[0]}")(*step[1:])
        return {
            "stopReason": "end_turn",
            "usage": {"totalTokens": 130, "inputTokens": 20, "outputTokens": 30},
        }

    def call(self, kind, arguments, work, asks=True):
        call_id = f"call-{time.time_ns()}"
        self.update("tool_call", toolCallId=call_id, title="Working", kind=kind, status="pending")
        self.update("tool_call_update", toolCallId=call_id, rawInput=arguments)
        if asks and self.mode != "auto":
            answer = self.request(
                "session/request_permission", toolCall={"toolCallId": call_id}, options=OPTIONS
            )
            if answer["result"]["outcome"].get("optionId") != "id-allow_once":
                self.update("tool_call_update", toolCallId=call_id, status="failed")
                return
        self.update("tool_call_update", toolCallId=call_id, status="in_progress")
        content = [{"type": "content", "content": {"type": "text", "text": work()}}]
        self.update("tool_call_update", toolCallId=call_id, status="completed", content=content)

    def step_run(self, command, asks=True):
        def work():
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return subprocess.run(command, shell=True, text=True, check=False, **streams).stdout

        self.call("execute", {"command": command}, work, asks)

    def step_write(self, path, text):
        self.call(
            "edit", {"file_path": os.path.abspath(path)}, lambda: f"{Path(path).write_text(text)} written"
        )

    def step_update(self, kind, fields):
        self.update(kind, **fields)

    def step_request(self, method, params):
        self.request(method, **params)

    def step_wait_for(self, name):
        (HOME / "waiting").touch()
        while not (HOME / name).exists():
            time.sleep(0.01)

    def step_print(self, text, count):
        print("\n".join([text] * count), flush=True)

    def step_die(self, text):
        sys.exit(text)


if __name__ == "__main__":
    Agent().serve()
