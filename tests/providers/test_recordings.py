"""Recorded traffic from real servers, where the recordings lie beside the checkout."""

import json
from pathlib import Path

import pytest

from workbench.core.errors import ProviderError
from workbench.providers.failures import failure
from workbench.providers.openai_chat.reply import ChatReply
from workbench.providers.openai_chat.request import ChatEncoder
from workbench.providers.sse import SseDecoder

RECORDINGS = Path(__file__).parents[3] / "shared" / "recordings"
pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="there are no recordings in ../shared")


def cases(pattern):
    return [pytest.param(path.parent, id=path.parent.name) for path in sorted(RECORDINGS.glob(pattern))]


def decoded(data, step):
    decoder, reply = SseDecoder(), ChatReply("openai-chat/m")
    batches = [decoder.feed(data[at : at + step]) for at in range(0, len(data), step)] + [decoder.flush()]
    deltas, finished = [], None
    try:
        for batch in filter(None, batches):
            for event in batch:
                reply.feed(event)
            deltas += reply.deltas()
        finished = reply.finished()
    except ProviderError:
        deltas += reply.deltas()
    return deltas, finished


@pytest.mark.parametrize("case", cases("openai-chat/*/response.sse"))
def test_a_stream_gives_what_was_expected_however_it_is_split(case):
    expected = json.loads((case / "expected.json").read_bytes())
    for step in (3, 61, 1000, 10**9):
        deltas, reply = decoded((case / "response.sse").read_bytes(), step)
        for kind in ("text", "thinking"):
            assert "".join(delta.text for delta in deltas if delta.type == f"{kind}.delta") == expected[kind]
        assert (reply is None) == expected["error"]
        if reply:
            assert (reply.message.text, reply.message.thinking) == (expected["text"], expected["thinking"])
            calls = [call.model_dump(include={"name", "args", "raw_args"}) for call in reply.message.calls]
            assert calls == expected["tool_calls"]
            assert reply.truncated == expected["truncated"]
            assert reply.usage.input_tokens == (expected["input_tokens"] or 0)
            assert reply.usage.output_tokens == (expected["output_tokens"] or 0)


@pytest.mark.parametrize("case", cases("*/error-*/response.json"))
def test_an_error_has_its_kind(case):
    expected = json.loads((case / "expected.json").read_bytes())
    error = failure(expected["status"], (case / "response.json").read_text(), expected["headers"])
    assert error.kind == expected["error_kind"]
    assert error.retryable == (error.kind in ("rate_limit", "overloaded"))


@pytest.mark.parametrize("case", cases("followups/chat-*/previous_response.sse"))
def test_reasoning_goes_back_as_the_server_accepted_it_and_to_no_other_model(case):
    _, reply = decoded((case / "previous_response.sse").read_bytes(), 100)
    accepted = next(
        m for m in json.loads((case / "request.json").read_bytes())["messages"] if "tool_calls" in m
    )

    def reasoning(message):
        return {name: value for name, value in message.items() if name.startswith("reasoning")}

    def sent_to(model):
        return json.loads(b"".join(ChatEncoder(model).encode("", [reply.message], [])))["messages"][1]

    assert reasoning(sent_to("m")) == reasoning(accepted) != {}
    assert reasoning(sent_to("other")) == {}
