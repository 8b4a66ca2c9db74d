"""Whatever a run's history, each protocol's request passes its strict validator."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.validators import fault_in, fault_in_role_order
from workbench.agent.state.main_transcript import MainTranscript
from workbench.core import events as ev
from workbench.core.messages import MediaBlock, Message, TextBlock, ThinkingBlock, ToolCall
from workbench.core.options import Options
from workbench.core.provider import with_media
from workbench.providers.registry import ENCODERS
from workbench.tools.builtin import BUILT_IN

TOOLS = [tool.definition for tool in BUILT_IN[:2]]
IMAGE = MediaBlock(media_type="image/png", name="a.png", blob="0" * 64)
MODELS = [
    ("openai-chat", "unheard-of"),
    ("openai-chat", "devstral-small"),
    ("openai-chat", "llama3.3"),
    ("openai-chat", "anthropic/claude-sonnet-5"),
    ("openai-responses", "gpt-5.5"),
    ("anthropic", "claude-sonnet-4-5"),
    ("anthropic", "claude-opus-5@20260101"),
    ("gemini", "gemini-2.5-pro"),
    ("gemini", "gemini-3-pro"),
]
REASONING = {
    "openai-chat": {"field": "reasoning_content"},
    "openai-responses": {"encrypted_content": "E"},
    "anthropic": {"signature": "S"},
    "gemini": {"signature": "S"},
}
# What comes before a request, and how the request ends.
BEFORE = [
    "prompt",
    "prompt with image",
    "reminder",
    "compaction",
    "switch",
    "restart",
    "drop reasoning",
    "drop image",
]
ENDINGS = ["answer", "calls", "calls with image", "stop", "stop in the reply", "stop in the calls", "empty"]


class History:
    def __init__(self, model):
        self.transcript = MainTranscript()
        self.seq = 0
        self.connect(model)
        self.emit(ev.UserMessage(message=Message.of("user", "Go.")))

    def connect(self, model):
        self.protocol, self.model = model
        options = Options(provider=self.protocol, base_url="http://h", model=self.model, thinking="low")
        self.encoder = ENCODERS[self.protocol](options, "run")

    def emit(self, event):
        self.seq += 1
        self.transcript.fold(event.model_copy(update={"seq": self.seq}))

    def prepare(self, step, other_model):
        """Returns whether the next request may differ in what has been sent."""
        messages = self.transcript.messages
        if step.startswith("prompt"):
            blocks = (TextBlock(text="More."), IMAGE) if "image" in step else (TextBlock(text="More."),)
            self.emit(ev.UserMessage(message=Message(role="user", blocks=blocks)))
        elif step == "reminder":
            self.emit(ev.ReminderAdded(source="mode", text="Mind."))
        elif step == "compaction":
            starts = [
                index for index, message in enumerate(messages) if message.role in ("user", "assistant")
            ]
            summary = (Message.of("reminder", "Summary."), Message.of("reminder", "Pinned."))
            self.emit(ev.Compacted(messages=summary, kept=len(messages) - starts[-1] if starts else 0))
        elif step == "switch":
            self.connect(other_model)
        elif step == "restart":
            self.connect((self.protocol, self.model))
        else:
            dropped = (IMAGE.blob,) if step == "drop image" else ()
            self.emit(ev.RequestAdapted(dropped_media=dropped, drops_reasoning=not dropped))
        return step in ("compaction", "switch", "drop reasoning", "drop image")

    def request(self):
        if self.transcript.messages[-1].role == "assistant":
            self.emit(ev.ReminderAdded(source="resume", text="Go on."))
        fragments = self.encoder.encode("System.", list(self.transcript.messages), TOOLS)
        self.emit(ev.RequestStarted(number=1, model=self.model, url="", size=0, fragments=(), tools=()))
        return json.loads(with_media(b"".join(fragments), lambda blob: b"image"))

    def end(self, ending):
        if ending == "stop":
            return
        if ending == "stop in the reply":
            self.emit(ev.partial_reply([ev.ThinkingDelta(text="Hm"), ev.TextDelta(text="Hal")]))
            return
        blocks = [ThinkingBlock(text="Hm.", replay=REASONING[self.protocol])]
        if ending == "answer":
            blocks.append(TextBlock(text="Done."))
        elif ending != "empty":
            # Some servers give the calls of every turn the same ids.
            replay = {"signature": "S"} if self.protocol == "gemini" else None
            blocks += [ToolCall(id=f"call_{n}", name="Read", args={}, replay=replay) for n in range(2)]
        message = Message(role="assistant", blocks=tuple(blocks), origin=self.encoder.origin)
        self.emit(ev.ReplyFinished(message=message))
        for call in message.calls:
            self.emit(
                ev.ToolFinished(
                    call_id=call.id,
                    name=call.name,
                    is_error=ending == "stop in the calls",
                    decided_by="",
                    text="",
                    media=(IMAGE,) if "image" in ending else (),
                )
            )


def conversation_in(request):
    """Returns the messages, in a form that does not show where the cache marker stands."""
    items = request.get("messages") or request.get("input") or request["contents"]
    for item in items:
        if isinstance(item.get("content"), str):
            item["content"] = [{"type": "text", "text": item["content"]}]
        for part in item.get("content") or ():
            part.pop("cache_control", None)
    return items


@settings(max_examples=250)
@given(
    st.sampled_from(MODELS),
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(BEFORE), max_size=3), st.sampled_from(MODELS), st.sampled_from(ENDINGS)
        ),
        min_size=2,
        max_size=8,
    ),
)
def test_every_request_is_valid_and_extends_the_one_before(model, turns):
    history = History(model)
    earlier = []
    for steps, other_model, ending in turns:
        for step in steps:
            if history.prepare(step, other_model):
                earlier = []
        request = history.request()
        assert not fault_in(history.protocol, request)
        if "devstral" in history.model:
            assert not fault_in_role_order(request)
        conversation = conversation_in(request)
        assert conversation[: len(earlier)] == earlier
        earlier = conversation
        history.end(ending)
