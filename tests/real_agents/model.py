"""A scripted model that speaks the four protocols of the real agents, and runs shell commands on request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# By the name of an agent's tool, the argument that holds the command, or those of a file's path and content.
_SHELL_TOOLS = {"Bash": "command", "bash": "command", "run_shell_command": "command", "exec_command": "cmd"}
_READ_TOOLS = {"Read": "file_path", "read": "filePath", "read_file": "file_path"}
_WRITE_TOOLS = {"Write": "file_path", "write": "filePath", "write_file": "file_path"}


class ScriptedModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script("")
        self._calls = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, prompt, *steps):
        """A step is ("run", command), ("read", path) or ("write", path, old text, new text)."""
        self._prompt, self._steps = prompt, list(steps)
        # These are the requests for this prompt.
        self.bodies = []

    def next_reply(self, body):
        """Returns None for a text, or a call's id, name and arguments."""
        tools = _tool_names(json.loads(body))
        # Agents make requests of their own too, as for a title.
        if not tools & _SHELL_TOOLS.keys() or self._prompt not in body:
            return None
        self.bodies.append(body)
        while self._steps:
            if call := _call_for(tools, *self._steps.pop(0)):
                self._calls += 1
                return f"call_{self._calls}", *call
        return None

    def handle_error(self, request, client_address):
        """An agent that is killed drops its connections."""


def _tool_names(request):
    names = set()
    for tool in request.get("tools") or ():
        for each in tool.get("functionDeclarations") or [tool.get("function", tool)]:
            names.add(each.get("name"))
    return names


def _call_for(tools, action, target, old="", new=""):
    known = {"run": _SHELL_TOOLS, "read": _READ_TOOLS, "write": _WRITE_TOOLS}[action]
    name = next(iter(tools & known.keys()), None)
    if name is None and action == "write":
        pairs = [
            (before, after)
            for before, after in zip(old.splitlines(), new.splitlines(), strict=True)
            if before != after
        ]
        hunks = "".join(f"@@\n-{before}\n+{after}\n" for before, after in pairs)
        return "apply_patch", f"*** Begin Patch\n*** Update File: {target}\n{hunks}*** End Patch\n"
    if name is None:
        return None
    arguments = {known[name]: target}
    if action == "write":
        arguments["content"] = new
    if name == "bash":
        arguments["description"] = "A test"
    if name == "exec_command":  # Otherwise Codex runs it unasked, in its own read-only sandbox.
        arguments |= {
            "sandbox_permissions": "require_escalated",
            "justification": "A test",
            "yield_time_ms": 30000,
        }
    return name, arguments


def _anthropic(call):
    usage = {"input_tokens": 1000, "output_tokens": 10}
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "content": [],
        "usage": usage,
    }
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        message["id"] = f"msg_{call[0]}"
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if call else "end_turn"},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def _responses(call):
    item = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done."}],
    }
    if call and isinstance(call[2], str):
        item = {"type": "custom_tool_call", "call_id": call[0], "name": call[1], "input": call[2]}
    elif call:
        item = {
            "type": "function_call",
            "call_id": call[0],
            "name": call[1],
            "arguments": json.dumps(call[2]),
        }
    yield {"type": "response.created", "response": {"id": "resp_1"}}
    if not call:
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        yield {"type": "response.output_text.delta", "delta": "Done."}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    yield {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}}


def _gemini(call):
    part = {"functionCall": {"id": call[0], "name": call[1], "args": call[2]}} if call else {"text": "Done."}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 10, "totalTokenCount": 1010}
    yield {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }


def _chat(call):
    delta = {"role": "assistant", "content": "Done."}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        delta = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}],
        }
    chunk = {"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
    yield chunk | {
        "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}],
        "usage": usage,
    }


_PROTOCOLS = {
    "/messages": _anthropic,
    "/responses": _responses,
    ":streamGenerateContent": _gemini,
    "/completions": _chat,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path = self.path.partition("?")[0]
        stream = next((stream for ending, stream in _PROTOCOLS.items() if path.endswith(ending)), None)
        if stream is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in stream(self.server.next_reply(body)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if stream is _chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        """The table is all that is printed."""
