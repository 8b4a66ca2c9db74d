"""The Task tool, which starts a subagent."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from workbench.core.errors import ToolError
from workbench.core.events import CallLimits
from workbench.core.proposals import ActionProposal
from workbench.core.rules import SUBAGENT_ALIASES
from workbench.core.tool import ActionTool, CallTargets, Params, SubagentSpec, ToolContext, ToolOutput
from workbench.tools.builtin.skill import skill_loaded_event
from workbench.tools.definitions.definition import Definition, format_definitions
from workbench.util.resources import prompt_text

_READ_ONLY_TOOLS = {"Read", "Glob", "Grep", "WebFetch", "Skill"}


class TaskParams(Params):
    description: str = Field(description="A few words")
    prompt: str = Field(min_length=1, description="The whole task; it sees nothing else")
    subagent_type: str | None = None


class Task(ActionTool[TaskParams]):
    name = "Task"
    params = TaskParams
    # The subagent's own calls go through the pipeline, and are checkpointed there.
    read_only = True
    is_core = False
    starts_subagent = True
    is_allowed_in_every_skill = True

    def __init__(self, agents: dict[str, Definition], skills: dict[str, Definition]) -> None:
        self._skills = skills
        self._agents = agents

    @cached_property
    def description(self) -> str:
        return f"{prompt_text('tools/Task')}\n{format_definitions(self._agents)}"

    def _agent(self, kind: object) -> Definition | None:
        name = str(kind or "general")
        return self._agents.get(name) or self._agents.get(SUBAGENT_ALIASES.get(name, ""))

    def runs_beside_others(self, args: dict[str, Any]) -> bool:
        agent = self._agent(args.get("subagent_type"))
        return bool(agent and agent.tools and _READ_ONLY_TOOLS.issuperset(agent.tools))

    def targets(self, args: TaskParams, folder: Path) -> CallTargets:
        if (agent := self._agent(args.subagent_type)) is None:
            raise ToolError(
                f"There is no subagent {args.subagent_type!r}. There are: {', '.join(self._agents)}."
            )
        return CallTargets(subject=agent.name)

    def prepare(self, args: TaskParams, targets: CallTargets) -> ActionProposal:
        return ActionProposal(title=f"Start the subagent {targets.subject}?", text=args.prompt)

    async def apply(self, args: TaskParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        agent = self._agents[targets.subject]
        skills = [self._skills[name] for name in agent.preloaded_skills if name in self._skills]
        texts = [skill_loaded_event(skill, "", context.run_id, context.folder).text for skill in skills]
        denied_by_skills = [rule for skill in skills for rule in skill.limits.denied]
        limits = agent.limits.model_copy(update={"denied": (*agent.limits.denied, *denied_by_skills)})
        spec = SubagentSpec(
            kind=agent.name,
            description=args.description,
            role="\n\n".join([agent.body, *texts]),
            prompt=args.prompt,
            tools=agent.tools,
            model=agent.model,
            is_from_project=agent.is_from_project,
            limits=None if limits == CallLimits() else limits,
            max_turns=agent.max_turns,
            has_instructions=agent.has_instructions,
        )
        return await context.spawn(spec)
