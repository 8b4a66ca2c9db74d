"""Events of a run whose work is done by another agent, over the Agent Client Protocol."""

from typing import Literal

from workbench.core.base_model import FrozenModel, optional
from workbench.core.events.base import Event
from workbench.core.messages import ToolCall


class AgentChoice(FrozenModel):
    value: str
    name: str
    # Why Workbench does not let the user choose it, or "".
    why_not: str = ""


class AgentOption(FrozenModel):
    """Something that an agent lets the user choose, such as its mode or its model."""

    # This is "mode" or "model" for those two, whatever the agent calls them.
    key: str
    name: str
    current: str
    choices: tuple[AgentChoice, ...]

    @property
    def current_name(self) -> str:
        return next((choice.name for choice in self.choices if choice.value == self.current), self.current)


class AcpSession(FrozenModel):
    # The agent's name in the settings, and its own id for the conversation.
    name: str
    id: str
    options: tuple[AgentOption, ...] = ()
    # By name, the description of each of its slash commands.
    commands: dict[str, str] | None = optional()


class AcpStarting(Event):
    """The agent of this name is being started. The event is shown, and not stored."""

    type: Literal["acp.starting"] = "acp.starting"
    text: str


class AcpSessionChanged(Event):
    """The agent has opened a session, or has changed its mode, its model or its commands."""

    type: Literal["acp.session"] = "acp.session"
    session: AcpSession


class AcpMessage(FrozenModel):
    direction: Literal["sent", "received"]
    # One line of the protocol. Keys are taken out, and a very long line is cut.
    text: str


class AcpMessages(Event):
    type: Literal["acp.messages"] = "acp.messages"
    messages: tuple[AcpMessage, ...]


class AcpTurnFinished(Event):
    type: Literal["acp.turn_finished"] = "acp.turn_finished"
    stop_reason: str
    # What the agent says that its whole session has cost, in US dollars.
    session_cost: float | None = optional()


class AcpChangesFound(Event):
    """The agent has left changes in its overlay. They are asked about and applied as this call."""

    type: Literal["acp.changes_found"] = "acp.changes_found"
    call: ToolCall
