"""Offers the ways to log in that an agent has. Workbench never sees a password or a token."""

import shlex
from collections.abc import Sequence

from acp import schema

from workbench.agent.acp.launch import AgentLaunch
from workbench.agent.acp.protocol.connection import LoginNeededError
from workbench.agent.acp.protocol.session import LoginMethod
from workbench.agent.context import RunContext
from workbench.core import events as ev
from workbench.core.decided_by import Decider
from workbench.core.proposals import ActionProposal

_TRY_AGAIN = "I have logged in"


async def ask_to_log_in(
    run: RunContext, launch: AgentLaunch, methods: Sequence[LoginMethod], error: LoginNeededError
) -> str | None:
    """Returns the id of a method for the agent to carry out, or None if the user has logged in already."""
    by_agent = {}
    paragraphs = [str(error)]
    for method in methods:
        # The SDK takes a method without a type for a terminal's too.
        if isinstance(method, schema.TerminalAuthMethod) and "type" in method.model_fields_set:
            paragraphs.append(f"{method.name}: in a terminal, run `{_command_for(launch, method)}`")
        else:
            by_agent[method.name] = method.id
            paragraphs.append(f"{method.name}: {method.description or 'the agent does this itself.'}")
    if not run.questions.attended:
        paragraphs.insert(1, "Log in with its own program, or resume this run in the window.")
        raise LoginNeededError("\n".join(paragraphs))

    paragraphs.append("Do not type a key or a password here. Your answer is stored with the run.")
    proposal = ActionProposal(
        title=f"Log in to {launch.agent.name}",
        text="\n\n".join(paragraphs),
        verb="Answer",
        about="question",
        choices=(*by_agent, _TRY_AGAIN),
    )
    question = ev.ApprovalRequested(call_ids=(), reason="", proposal=proposal, asked_by=Decider.AGENT.value)
    answer = await run.questions.ask(run.journal, question)
    if not answer.approved:
        raise error
    return by_agent.get(answer.note.strip())


def _command_for(launch: AgentLaunch, method: schema.TerminalAuthMethod) -> str:
    variables = [f"{name}={value}" for name, value in (method.env or {}).items()]
    command = [launch.program, *launch.agent.args, *(method.args or ())]
    return shlex.join(["env", *variables, *command] if variables else command)
