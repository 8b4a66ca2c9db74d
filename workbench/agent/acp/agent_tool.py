"""Stands in for a tool of an ACP agent, so that hooks and rules can judge its calls as they do any other."""

import json
from pathlib import Path

from pydantic import ConfigDict

from workbench.core.errors import ToolError
from workbench.core.proposals import ActionProposal
from workbench.core.tool import ActionTool, CallTargets, Params, ToolContext, ToolOutput


class AnyArguments(Params):
    model_config = ConfigDict(extra="allow")


class AgentTool(ActionTool[AnyArguments]):
    params = AnyArguments

    def __init__(self, name: str, targets: CallTargets) -> None:
        self.name = name
        self._targets = targets

    def targets(self, args: AnyArguments, folder: Path) -> CallTargets:
        return self._targets

    def prepare(self, args: AnyArguments, targets: CallTargets) -> ActionProposal:
        if targets.command:
            return ActionProposal(
                title="Let the agent run this command?", text=targets.command.text, verb="Run"
            )
        if targets.writes or targets.reads:
            verb = "change" if targets.writes else "read"
            paths = "\n".join(map(str, targets.writes or targets.reads))
            return ActionProposal(title=f"Let the agent {verb} this?", text=paths)
        text = json.dumps(args.model_dump(mode="json"), indent=2, ensure_ascii=False)
        return ActionProposal(title=f"Let the agent call {self.name}?", text=text)

    async def apply(self, args: AnyArguments, targets: CallTargets, context: ToolContext) -> ToolOutput:
        raise ToolError("Only the agent itself can carry out this call.")
