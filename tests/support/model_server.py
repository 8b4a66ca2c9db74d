"""A model server on loopback. It rejects what a real one would; only what the model says is scripted."""

import contextlib
import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.validators import fault_in

_call_numbers = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: str
    id: str = field(default_factory=lambda: f"call_{next(_call_numbers)}")


def call(name, /, **args):
    return Call(name, json.dumps(args))


def read(path):
    return call("Read", file_path=str(path))


def edit(path, old, new, **more):
    return call("Edit", file_path=str(path), old_string=old, new_string=new, **more)


def write(path, content):
    return call("Write", file_path=str(path), content=content)


def bash(command, **more):
    return call("Bash", command=command, **more)


# A command's parent is its keeper, whose parent is Workbench.
KILL_WORKBENCH = "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)"


@dataclass
class Thinking:
    text: str


@dataclass
class Refusal:
    status: int
    body: str = '{"error": {"message": "no"}}'
    headers: dict = field(default_factory=dict)


# Parts of a reply: the connection is cut here, or the reply ends at the output limit.
DROP, LENGTH = object(), object()


def chunk(delta=None, finish=None, **more):
    data = {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **more}
    return f"data: {json.dumps(data)}\n\n".encode()


_PROTOCOLS = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    "alt=sse": "gemini",
}


class ModelServer:
    """A reply is a list of parts: text, Thinking, Call, raw bytes, or a threading.Event to wait for."""

    def __init__(self):
        self.replies = []
        self.paths, self.bodies, self.headers, self.rejected = [], [], [], []
        # What a GET of each path answers.
        self.pages = {}
        self._gates = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        for gate in self._gates:
            gate.set()
        self._http.shutdown()
        self._http.server_close()

    def script(self, *replies):
        self.replies += replies

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    @property
    def requests(self):
        return [json.loads(body) for body in self.bodies]

    @property
    def messages(self):
        """Those of the latest request, without the system prompt."""
        return json.loads(self.bodies[-1])["messages"][1:]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    def next_reply(self, request):
        protocol = next((name for end, name in _PROTOCOLS.items() if self.paths[-1].endswith(end)), None)
        if fault := protocol and fault_in(protocol, request):
            self.rejected.append(fault)
            return Refusal(400, json.dumps({"error": {"message": fault}}))
        return self.replies.pop(0) if self.replies else "Done."


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        page = self.server.model.pages.get(self.path)
        self._start(404 if page is None else 200, {})
        self._send(json.dumps(page).encode())
        self._send(b"")

    def do_POST(self):
        model = self.server.model
        body = self.rfile.read(length := int(self.headers["content-length"]))
        if len(body) < length:
            return
        model.headers.append(self.headers)
        model.paths.append(self.path)
        model.bodies.append(body)
        reply = model.next_reply(json.loads(body))
        if isinstance(reply, Refusal):
            self._start(reply.status, reply.headers)
            self._send(reply.body.encode())
        else:
            self._start(200, {"content-type": "text/event-stream"})
            if not self._stream(reply if isinstance(reply, list) else [reply]):
                self.close_connection = True
                return
        self._send(b"")

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _stream(self, parts):
        finish, indexes = "stop", itertools.count()
        for part in parts:
            if part is DROP:
                return False
            if part is LENGTH:
                finish = "length"
            elif isinstance(part, threading.Event):
                part.wait()
            elif isinstance(part, bytes):
                self._send(part)
            elif isinstance(part, Thinking):
                self._send(chunk({"reasoning_content": part.text}))
            elif isinstance(part, Call):
                index, half = next(indexes), len(part.arguments) // 2
                first = {"name": part.name, "arguments": part.arguments[:half]}
                self._send(chunk({"tool_calls": [{"index": index, "id": part.id, "function": first}]}))
                rest = {"arguments": part.arguments[half:]}
                self._send(chunk({"tool_calls": [{"index": index, "function": rest}]}))
                finish = "tool_calls"
            else:
                self._send(chunk({"content": part}))
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 40},
        }
        self._send(chunk(finish=finish, usage=usage) + b"data: [DONE]\n\n")
        return True
