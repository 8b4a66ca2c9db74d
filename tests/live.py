"""Outside CI: python -m tests.live URL MODEL

Has a real server that speaks Chat Completions, Responses and Messages, as llama.cpp does, read a file
and answer over each. URL is without `/v1`.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.support.runs import workbench

if len(sys.argv) != 3:
    sys.exit(__doc__)
url, model = sys.argv[1:]
failures = 0
for protocol, base in (("openai-chat", f"{url}/v1"), ("openai-responses", f"{url}/v1"), ("anthropic", url)):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "folder")).mkdir()
        (folder / "notes.txt").write_text("The secret word is banana.\n")
        flags = [
            "--provider",
            protocol,
            "--base-url",
            base,
            "--model",
            model,
            "--compact",
            "--temperature",
            0,
        ]
        flags += ["--max-output-tokens", 200, "--max-turns", 4, "--json"]
        env = {"WORKBENCH_HOME": f"{scratch}/home", "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
        done = workbench("run", "Read the file notes.txt.", *flags, cwd=folder, env=env)
    events = [json.loads(line) for line in done.out.splitlines()]
    calls = [event["name"] for event in events if event["type"] == "tool.finished" and not event["is_error"]]
    replies = [event["message"]["blocks"] for event in events if event["type"] == "reply.finished"] or [[]]
    answer = "".join(block["text"] for block in replies[-1] if block["type"] == "text")
    is_well = done.returncode == 0 and "Read" in calls and bool(answer)
    failures += not is_well
    print(
        "ok" if is_well else "FAILED", f"{protocol}: calls {calls}, answer {answer[:80]!r}", done.err.strip()
    )
sys.exit(failures)
