"""Whole runs over each protocol, and what a server can do to them."""

import asyncio
import base64
import io
import json
from contextlib import aclosing

import pytest
from PIL import Image

from tests.support.model_server import Refusal, bash, chunk, read
from tests.support.runs import answer, workbench
from tests.support.waiting import until
from workbench.config import presets
from workbench.config.settings import save_settings
from workbench.core.proposals import Answer
from workbench.providers import http_provider
from workbench.providers.api_keys import save_key
from workbench.workspace.attachments import attachment_of


def events(*items):
    return Refusal(200, "".join(f"data: {json.dumps(item)}\n\n" for item in items))


def whole(item):
    return Refusal(200, json.dumps(item))


def anthropic(*content, stop="end_turn"):
    return whole({"content": content, "stop_reason": stop})


def gemini(*parts, finish="STOP", **more):
    return events({"candidates": [{"content": {"parts": parts}, "finishReason": finish, **more}]})


def refusal(words, status=400):
    return Refusal(status, json.dumps({"error": {"message": words}}))


def picture(size=(8, 8)):
    Image.effect_noise(size, 50).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


async def test_the_protocol_can_change_in_the_middle_of_a_run(runs, folder, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "sk-very-secret")
    (folder / "a.png").write_bytes(picture())
    args = {"file_path": "a.png"}
    item = {"type": "function_call", "call_id": "c", "name": "Read", "arguments": json.dumps(args)}
    replies = {
        "anthropic": anthropic(
            {"type": "thinking", "thinking": "", "signature": "SIGNED"},
            {"type": "tool_use", "id": "c", "name": "Read", "input": args},
        ),
        "gemini": gemini({"functionCall": {"name": "Read", "args": args}, "thoughtSignature": "SIGNED"}),
        "openai-responses": events({"type": "response.completed", "response": {"output": [item]}}),
        "openai-chat": read("a.png"),
    }
    run = await runs.create(max_turns=1)
    for protocol, reply in replies.items():
        runs.server.script(reply)
        run.change_options(provider=protocol)
        await run.send("Look")
        await answer(run, approved=False)
        assert (await run.wait()).status == "limit"

    assert [event.is_error for event in runs.of_type("tool.finished")] == [False] * 4
    assert runs.server.paths == [
        "/v1/v1/messages",
        "/v1/v1beta/models/mock:streamGenerateContent?alt=sse",
        "/v1/responses",
        "/v1/chat/completions",
    ]
    names = ("x-api-key", "x-goog-api-key", "authorization", "authorization")
    assert all("sk-very-secret" in sent[name] for sent, name in zip(runs.server.headers, names, strict=True))
    assert not any(b"SIGNED" in body for body in runs.server.bodies)
    assert runs.server.bodies[-1].count(b"data:image/png;base64,iVBOR") == 3
    assert [run.log.request_body(number) for number in (1, 2, 3, 4)] == runs.server.bodies
    assert not any(b"iVBOR" in fragment for fragment in run.log.fragments())


async def test_a_paused_turn_is_sent_back_as_it_came(runs):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "vat"}}
    cited = {"type": "text", "text": "19%.", "citations": [{"url": "https://example.com", "title": "VAT"}]}
    run = await runs.start(anthropic(search, stop="pause_turn"), anthropic(cited), provider="anthropic")
    assert (await run.wait()).status == "completed"
    assert runs.server.requests[1]["messages"][-1] == {"role": "assistant", "content": [search]}
    assert run.last_answer == "19%.\n\nSources:\nhttps://example.com"
    assert not runs.of_type("tool.started")


async def test_rejected_reasoning_is_left_out_once(runs):
    signed = anthropic(
        {"type": "thinking", "thinking": "Hm", "signature": "S"},
        {"type": "tool_use", "id": "c", "name": "Glob", "input": {"pattern": "*"}},
    )
    bad = refusal("Invalid `signature` in `thinking` block")
    run = await runs.start(signed, bad, bad, provider="anthropic", thinking=2000)
    assert (await run.wait()).error.kind == "bad_request"
    assert [b'"signature"' in body for body in runs.server.bodies] == [False, True, False]


async def test_a_malformed_call_is_never_run_and_the_model_is_told(runs):
    run = await runs.start(
        gemini(finish="MALFORMED_FUNCTION_CALL"), gemini({"text": "Fine."}), provider="gemini"
    )
    assert (await run.wait()).status == "completed"
    assert b"malformed call" in runs.server.bodies[1]
    runs.server.script(events({"promptFeedback": {"blockReason": "SAFETY"}}))
    await run.send("More")
    assert (await run.wait()).error.kind == "blocked"


async def test_a_server_that_cannot_stream_is_asked_for_whole_replies(runs):
    answer = whole({"choices": [{"message": {"content": "Whole."}, "finish_reason": "stop"}]})
    run = await runs.start(refusal("Streaming is not supported"), answer)
    await run.wait()
    assert (run.last_answer, [request["stream"] for request in runs.server.requests]) == (
        "Whole.",
        [True, False],
    )
    assert run.summary.turns == 1


async def test_media_that_a_model_cannot_take_becomes_a_line_and_the_user_is_told(runs):
    runs.server.script(refusal("image input is not supported", 500))
    run = await runs.create()
    await run.send("See", [attachment_of("a.png", picture()), attachment_of("b.webm", b"\x1a\x45\xdf\xa3")])
    assert (await run.wait()).status == "completed"
    assert runs.server.requests[0]["messages"][1]["content"][1]["type"] == "image_url"
    assert runs.server.messages[0]["content"].count("cannot be shown to you") == 2
    assert "cannot take b.webm" in runs.of_type("notice")[0].text


def test_attachments_are_scaled_and_survive_a_resume(server, folder):
    (folder / "big.png").write_bytes(picture((4000, 100)))
    (folder / "notes.txt").write_text("my notes")
    flags = ["--base-url", server.url, "--model", "m"]
    done = workbench(
        "run", "See", "--attach", "big.png", "--attach", "notes.txt", "--json", *flags, cwd=folder
    )
    (folder / "big.png").unlink()
    workbench("run", "Again", "--resume", json.loads(done.out.splitlines()[0])["run"])
    text, image = server.messages[0]["content"]
    assert "my notes" in text["text"]
    assert Image.open(io.BytesIO(base64.b64decode(image["image_url"]["url"].partition(",")[2]))).size == (
        2000,
        50,
    )
    assert workbench("run", "See", "--attach", "big.png", *flags, cwd=folder).returncode == 2


async def test_a_stall_is_retried_but_a_local_model_may_take_its_time(runs, monkeypatch):
    monkeypatch.setattr(http_provider, "STALL_SECONDS", 0.05)
    gate = runs.server.gate()
    asyncio.get_running_loop().call_later(0.3, gate.set)
    assert (await (await runs.start(["Slow", gate, " but sure."])).wait()).status == "completed"
    assert not runs.of_type("request.retrying")

    monkeypatch.setattr(http_provider, "is_local", lambda url: False)
    run = await runs.start(["Lost", runs.server.gate()], "Whole.")
    await run.wait()
    assert (run.last_answer, len(runs.of_type("request.retrying"))) == ("Whole.", 1)


async def test_the_wait_that_a_server_asks_for_is_shown_and_can_be_stopped(runs):
    run = await runs.start(Refusal(429, headers={"retry-after": "90"}))
    assert (await until(lambda: runs.of_type("request.retrying")))[0].delay == 90
    run.stop()
    assert (await run.wait()).status == "stopped"


async def test_an_endless_stream_meets_its_limit(runs, monkeypatch):
    monkeypatch.setattr(http_provider, "MAX_CHARACTERS", 1000)
    run = await runs.start([chunk({"content": "x" * 600})] * 2 + [runs.server.gate()])
    assert "did not end within 1,000 characters" in (await run.wait()).error.message


@pytest.mark.parametrize(
    ("protocol", "field"),
    [("anthropic", "input_tokens"), ("openai-responses", "input_tokens"), ("gemini", "totalTokens")],
)
async def test_tokens_are_counted_by_the_server_or_marked_as_an_estimate(runs, protocol, field):
    run = await runs.start()
    await run.wait()
    assert str(await run.count_tokens()).endswith("(an estimate)")
    run.change_options(provider=protocol)
    runs.server.script(whole({field: 1234}), Refusal(404))
    assert [(await run.count_tokens()).is_estimate for _ in range(2)] == [False, True]


def test_the_cost_limit_stops_a_run_and_an_unknown_price_is_never_zero(server, folder):
    server.script(*[read("a")] * 3)
    flags = ["--base-url", server.url, "--max-cost", "0.0005", "--folder", folder]
    assert workbench("run", "Go", "--model", "gpt-4o", *flags).returncode == 3
    assert len(server.bodies) == 2
    assert "price is unknown" in workbench("run", "Other", "--model", "gpt-4o:8b", *flags).err
    assert [json.loads(line)["cost"] for line in workbench("runs", "list", "--json").out.splitlines()] == [
        None,
        pytest.approx(0.0006),
    ]
    assert workbench("runs", "usage").out.split()[-7:-3] == ["4", "400", "40%", "40"]


async def test_a_profiles_headers_go_only_to_its_server_and_no_secret_is_stored(
    runs, home, folder, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "vendor-secret")
    profile = {
        "baseUrl": runs.server.url,
        "model": "m",
        "compact": True,
        "headers": {"X-Token": "header-secret"},
    }
    settings = save_settings(home, provider="mine", profiles={"mine": profile})
    (result,) = await runs.complete(
        bash(f"env; cat {home.settings_file}"), **settings.options.model_dump(exclude={"mode"})
    )
    assert runs.server.headers[0]["x-token"] == "header-secret"
    assert "-secret" not in result
    assert not any(
        b"-secret" in path.read_bytes() for path in (home.data / "runs").rglob("*") if path.is_file()
    )
    assert settings.headers_for(settings.options.changed(base_url="http://127.0.0.1:9/v1")) == {}
    request = runs.server.requests[0]
    assert (len(request["tools"]), len(request["messages"][0]["content"]) < 500) == (6, True)


async def test_ollamas_small_context_is_pointed_out(runs, monkeypatch):
    ollama = presets.presets()["ollama"]._replace(base_url=runs.server.url)
    monkeypatch.setitem(presets.presets(), "ollama", ollama)
    runs.server.pages["/api/ps"] = {"models": [{"name": "mock:latest", "context_length": 4096}]}
    await runs.complete()
    assert "4,096 tokens is too small" in runs.of_type("notice")[0].text


def test_doctor_checks_everything_without_asking_the_model(server, closed_url):
    server.pages["/v1/models"] = {"data": [{"id": "m", "meta": {"n_ctx": 65_536}}]}
    done = workbench("doctor", "--base-url", server.url, "--model", "m")
    assert [line.split()[:2] for line in done.out.splitlines()] == [
        ["ok", "Qt"],
        ["ok", "Settings"],
        ["ok", "Store"],
        ["ok", "Log"],
        ["note", "Keyring"],
        ["ok", "Shell"],
        ["ok", "Sandbox"],
        ["ok", "Provider"],
    ]
    assert (done.returncode, server.bodies) == (0, [])
    assert "65,536 tokens" in done.out
    assert workbench("doctor", "--base-url", closed_url, "--model", "m").returncode == 1


async def test_every_key_is_hidden_and_no_ordinary_word(runs, home, folder, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "lm-studio")
    monkeypatch.setenv("GROQ_API_KEY", "gsk-in-a-file")
    save_key(home, "https://other.example/v1", "sk-of-another", in_file=True)
    headers = {"X-Env": "production", "Authorization": "Bearer tok-123456"}
    settings = save_settings(
        home, provider="p", profiles={"p": {"baseUrl": runs.server.url, "model": "m", "headers": headers}}
    )
    (folder / "a").write_text("production lm-studio tok-123456 sk-of-another gsk-in-a-file")
    (result,) = await runs.complete(read("a"), **settings.options.model_dump(exclude={"mode"}))
    assert "production lm-studio [key] [key] [key]" in result


def test_a_change_of_profile_keeps_the_cost_limit(home):
    settings = save_settings(home, profiles={"free": {"model": "m"}, "capped": {"model": "m", "maxCost": 2}})
    limited = settings.options.changed(max_cost=1)
    switched = [
        limited.changed(**settings.resolved({"provider": name}, limited))
        for name in ("free", "groq", "capped")
    ]
    assert [options.max_cost for options in switched] == [1, 1, 2]


async def test_reasoning_is_not_replayed_to_another_server_with_the_same_model(runs):
    signed = anthropic(
        {"type": "thinking", "thinking": "Hm", "signature": "SIGNED"}, {"type": "text", "text": "So."}
    )
    run = await runs.start(signed, signed, signed, provider="anthropic")
    await run.wait()
    for url in (runs.server.url, runs.server.url.replace("127.0.0.1", "localhost")):
        run.change_options(base_url=url)
        await run.send("More")
        await run.wait()
    assert [b"SIGNED" in body for body in runs.server.bodies] == [False, True, False]


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        (refusal("Failed to provision a worker", 500), ["text", "image_url", "file"]),
        (refusal("The image queue is full", 500), ["text", "image_url", "file"]),
        (refusal("PDF input is not supported"), ["text", "image_url"]),
        (refusal("image_url is only supported by certain models"), ["text", "file"]),
    ],
)
async def test_only_the_kind_of_media_that_was_refused_is_left_out(runs, answer, kept):
    runs.server.script(Refusal(answer.status, answer.body, headers={"retry-after": "0"}))
    run = await runs.create()
    await run.send("See", [attachment_of("a.png", picture()), attachment_of("b.pdf", b"%PDF-1.4")])
    assert (await run.wait()).status == "completed"
    assert [part["type"] for part in runs.server.messages[0]["content"]] == kept


@pytest.mark.parametrize(
    ("protocol", "model", "thinking", "sent"),
    [
        ("anthropic", "claude-haiku-4-5-20251001", "high", b'"budget_tokens":24576'),
        ("anthropic", "claude-opus-4-20250514", "minimal", b'"budget_tokens":1024'),
        ("anthropic", "claude-3-7-sonnet-latest", "medium", b'"budget_tokens":8192'),
        ("anthropic", "claude-sonnet-4-6", 4000, b'"budget_tokens":4000'),
        ("anthropic", "claude-opus-4-7", 1000, b'"effort":"low"'),
        ("anthropic", "claude-opus-4-7", "minimal", b'"effort":"low"'),
        ("gemini", "gemini-2.5-flash", "minimal", b'"thinkingBudget":512'),
        ("gemini", "gemini-3-pro", "max", b'"thinkingLevel":"high"'),
    ],
)
async def test_thinking_is_asked_for_in_the_form_that_the_model_takes(runs, protocol, model, thinking, sent):
    await (await runs.start(Refusal(401), provider=protocol, model=model, thinking=thinking)).wait()
    assert sent in runs.server.bodies[0]


async def test_a_local_servers_context_is_asked_for_and_a_small_one_pointed_out(runs):
    runs.server.pages["/v1/models"] = {"data": [{"id": "mock", "meta": {"n_ctx": 2048}}]}
    await runs.complete(read("a"))
    assert "2,048 tokens is too small" in runs.of_type("notice")[0].text
    assert runs.of_type("reply.finished")[-1].context_window == 2048


async def test_geminis_continuations_make_one_reply(runs):
    def piece(text, **end):
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 2}
        return events(
            {"candidates": [{"content": {"parts": [{"text": text}]}, **end}], "usageMetadata": usage}
        )

    first = piece("One ", finishReason="CONTINUATION", continuationToken="dG9r")
    run = await runs.start(first, piece("whole.", finishReason="STOP"), provider="gemini")
    await run.wait()
    (reply,) = runs.of_type("reply.finished")
    assert (run.last_answer, reply.truncated, reply.usage.output_tokens) == ("One whole.", False, 4)
    assert runs.server.requests[1] == runs.server.requests[0] | {"continuationToken": "dG9r"}


def test_which_servers_count_as_local():
    local = ["gpubox:11434", "host.docker.internal", "100.101.1.2", "192.168.1.9", "[::1]:80", "nas.lan"]
    hosts = [*local, "api.openai.com", "8.8.8.8"]
    assert [host for host in hosts if presets.is_local(f"http://{host}/v1")] == local


def test_sixteen_bit_grey_stays_grey_when_scaled():
    Image.new("I;16", (2500, 10), 32_896).save(data := io.BytesIO(), "PNG")
    scaled = Image.open(io.BytesIO(attachment_of("a.png", data.getvalue()).data))
    assert scaled.getpixel((5, 5)) == (128, 128, 128, 255)


async def test_a_key_is_hidden_from_a_command_that_was_waiting_before_a_restart(runs, folder, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "sk-very-secret")
    (folder / "a").write_text("sk-very-secret")
    run = await runs.start(bash("cat a; touch b"), mode="ask")
    await until(lambda: run.question)
    await run.aclose()
    again = await runs.engine.open_run(run.log.id)
    async with aclosing(again):
        await again.resume()
        again.answer(await until(lambda: again.question), Answer(approved=True))
        await again.wait()
    assert runs.server.results == ["[key]"]
