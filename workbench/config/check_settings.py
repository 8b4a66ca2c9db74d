"""The settings of a project's check: one command, such as `make test`, that says whether it is healthy."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from workbench.core.base_model import FrozenModel

MAX_CHECK_SECONDS = 86_400


def _checked_command(command: str) -> str:
    if "\0" in command:
        raise ValueError("a command cannot hold a NUL character")
    return command.strip()


CheckCommand = Annotated[str, AfterValidator(_checked_command)]
CheckSeconds = Annotated[int, Field(ge=1, le=MAX_CHECK_SECONDS)]


class CheckSettings(FrozenModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    # The command, or "" for no check.
    check: CheckCommand = ""
    # The time limit in seconds.
    check_timeout: CheckSeconds = 600
    # Whether it starts by itself when a review opens, and when the agent is about to finish.
    check_on_review: bool = False
    check_at_end: bool = True
    # This holds only at the end. Code that nobody has approved never runs outside the sandbox.
    check_outside_sandbox: bool = False
