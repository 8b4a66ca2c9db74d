"""Sets up the scripted ACP agent of `acp_agent.py`, and reads what it was sent."""

import json
import sys
from pathlib import Path

from tests.support.waiting import until
from workbench.config.settings import save_settings


class ScriptedAgent:
    def __init__(self, home, directory):
        self.directory = directory
        directory.mkdir()
        self.settings = {
            "command": sys.executable,
            "args": ["-S", str(Path(__file__).with_name("acp_agent.py")), str(directory)],
        }
        save_settings(home, acp_agents={"scripted": self.settings})
        self.script()

    def script(self, *turns, **switches):
        (self.directory / "script.json").write_text(json.dumps({"turns": turns, **switches}))

    async def start(self, runs, *turns, prompt="Go.", mode="bypass", **options):
        if turns:
            self.script(*turns)
        return await runs.start(prompt=prompt, acp="scripted", mode=mode, **options)

    async def complete(self, runs, *turns, **options):
        run = await self.start(runs, *turns, **options)
        ending = await run.wait()
        assert ending.status == "completed", ending
        return run

    @property
    def received(self):
        return [json.loads(line) for line in (self.directory / "received.jsonl").read_text().splitlines()]

    def params_of(self, method):
        return [message["params"] for message in self.received if message.get("method") == method]

    @property
    def prompts(self):
        return [
            "\n".join(block.get("text", "") for block in params["prompt"])
            for params in self.params_of("session/prompt")
        ]

    async def until_waiting(self):
        await until((self.directory / "waiting").exists)

    def go_on(self):
        (self.directory / "go").touch()
