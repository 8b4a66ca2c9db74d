"""What a tab has to know if an ACP agent does its work: that agent's options, commands and limits."""

from typing import TYPE_CHECKING

from workbench.agent.acp.installed import direct_writes_warning
from workbench.agent.engine import Engine
from workbench.agent.user_tasks import why_agent_cannot
from workbench.core.events import AcpSession, AgentOption
from workbench.workspace.sandbox.bubblewrap import SandboxState

if TYPE_CHECKING:
    from workbench.ui.controllers.run_controller import RunController


class AgentController:
    def __init__(self, engine: Engine, tab: "RunController") -> None:
        self._data_folder = engine.home.data.resolve()
        self._tab = tab

    @property
    def name(self) -> str:
        """The agent's name, or "" if Workbench's own agent does the work."""
        return self._tab.options.acp or ""

    @property
    def _session(self) -> AcpSession | None:
        summary = self._tab.summary
        session = summary.acp_session if summary else None
        return session if session and session.name == self.name else None

    @property
    def options(self) -> list[AgentOption]:
        """The agent's modes, models and the like, as its next turn will have them."""
        chosen = self._tab.options.acp_choices or {}
        options = self._session.options if self._session else ()
        return [
            option.model_copy(update={"current": chosen.get(option.key, option.current)})
            for option in options
        ]

    @property
    def commands(self) -> dict[str, str]:
        return (self._session.commands if self._session else None) or {}

    def choose(self, key: str, value: str) -> None:
        self._tab.change_options(acp_choices=(self._tab.options.acp_choices or {}) | {key: value})

    def why_no_own_request(self) -> str:
        """Return why an action that asks the model, such as compaction, is disabled, or ""."""
        return why_agent_cannot(self.name) if self.name else ""

    def warning(self, sandbox: SandboxState | None) -> str:
        """Return what the user must know before the first prompt, if the agent cannot have an overlay."""
        folder = self._tab.folder
        holds_own_data = folder is not None and self._data_folder.is_relative_to(folder)
        has_no_overlay = holds_own_data or (sandbox is not None and sandbox.problem)
        if self.name and has_no_overlay and self._session is None:
            return direct_writes_warning(self.name)
        return ""
