"""The one-line descriptions of the events of ACP agents."""

from collections.abc import Callable
from typing import Any

from workbench.core import events as ev
from workbench.core.messages import subject_of
from workbench.util.text import pluralize


def _describe_session(event: ev.AcpSessionChanged) -> str:
    chosen = [f"{option.name}: {option.current_name}" for option in event.session.options]
    return " · ".join([event.session.name, *chosen])


def _describe_messages(event: ev.AcpMessages) -> str:
    first = event.messages[0].text if event.messages else ""
    return f"{pluralize(len(event.messages), 'protocol message')}: {first}"


ACP_EVENT_LINES: dict[type[ev.Event], Callable[[Any], str]] = {
    ev.AcpStarting: lambda e: f"Starting {e.text}",
    ev.AcpSessionChanged: _describe_session,
    ev.AcpMessages: _describe_messages,
    ev.AcpTurnFinished: lambda e: f"The agent has ended its turn ({e.stop_reason}).",
    ev.AcpChangesFound: lambda e: f"In the agent's overlay: {subject_of(e.call.args)}",
}
