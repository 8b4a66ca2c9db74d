"""An exchange is exported as OpenTelemetry spans."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.model_server import Call, bash, call, read
from tests.support.runs import workbench
from workbench.agent.telemetry import provider_name_of
from workbench.config.settings import Settings, save_settings


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_POST(self):
            assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
            self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(self.server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(server, folder):
    def running(**environment):
        (folder / "private-name").write_text("private-content")
        server.script([read("private-name"), read("missing")], "private-answer")
        return workbench(
            "run", "private-prompt", "--base-url", server.url, "--model", "m", cwd=folder, env=environment
        )

    return running


def test_spans_reach_a_collector_without_any_text(run, collector):
    assert run(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).returncode == 0
    (body,) = collector.bodies
    spans = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
    names = {span.span_id: span.name for span in spans}
    assert [(span.name, names.get(span.parent_span_id)) for span in spans] == [
        ("invoke_agent Workbench", None),
        ("turn 1", "invoke_agent Workbench"),
        ("chat m", "turn 1"),
        ("execute_tool Read", "turn 1"),
        ("execute_tool Read", "turn 1"),
        ("turn 2", "invoke_agent Workbench"),
        ("chat m", "turn 2"),
    ]
    chat = {each.key: each.value.string_value or each.value.int_value for each in spans[2].attributes}
    expected = {
        "operation.name": "chat",
        "provider.name": "openai",
        "request.model": "m",
        "usage.input_tokens": 100,
    }
    assert {name: chat[f"gen_ai.{name}"] for name in expected} == expected
    assert [span.status.code for span in spans[3:5]] == [0, 2]
    assert all(spans[0].start_time_unix_nano <= s.start_time_unix_nano < s.end_time_unix_nano for s in spans)
    assert b"private" not in body


def test_text_is_sent_only_when_asked_for_and_a_refusal_is_told(run, collector, home):
    run()
    save_settings(home, traces={"endpoint": collector.url, "includeText": True})
    collector.status = 400
    done = run()
    assert (done.returncode, "Traces were not sent" in done.err) == (0, True)
    (body,) = collector.bodies
    assert all(f"private-{each}".encode() in body for each in ("prompt", "name", "content", "answer"))


def test_calls_that_share_an_id_keep_their_own_arguments(server, folder, home, collector):
    save_settings(home, traces={"endpoint": collector.url, "includeText": True})
    arguments = ['{"pattern": "first"}', '{"command": "touch denied"}', '{"pattern": "last"}']
    names = ["Glob", "Bash", "Glob"]
    server.script(*(Call(name, text, "call_0") for name, text in zip(names, arguments, strict=True)))
    workbench("run", "Go", "--base-url", server.url, "--model", "m", cwd=folder)
    spans = ExportTraceServiceRequest.FromString(collector.bodies[0]).resource_spans[0].scope_spans[0].spans
    attributes = [each for span in spans for each in span.attributes]
    sent = [each.value.string_value for each in attributes if each.key == "gen_ai.tool.call.arguments"]
    assert sent == arguments


def test_v16_a_denied_call_has_a_span_and_a_subagent_lies_under_its_task(server, folder, collector):
    server.script(call("Task", description="Look", prompt="Look."), bash("touch a"), "Denied.")
    flags = ["--base-url", server.url, "--model", "m"]
    workbench("run", "Go", *flags, cwd=folder, env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
    spans = ExportTraceServiceRequest.FromString(collector.bodies[0]).resource_spans[0].scope_spans[0].spans
    by_id = {span.span_id: span for span in spans}
    (denied,) = (span for span in spans if span.name == "execute_tool Bash")
    attributes = {each.key: each.value.string_value for each in denied.attributes}
    assert (attributes["error.type"], attributes["workbench.decided_by"]) == ("not_run", "mode:ask")
    assert by_id[by_id[denied.parent_span_id].parent_span_id].name == "execute_tool Task"


@pytest.mark.parametrize(("preset", "name"), [("mistral", "mistral_ai"), ("xai", "x_ai"), ("groq", "groq")])
def test_v16_providers_have_the_names_of_the_conventions(preset, name):
    assert provider_name_of(Settings().options_with({"provider": preset})) == name
