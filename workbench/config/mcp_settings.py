"""The `mcpServers` key of a settings file."""

import json
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic.alias_generators import to_camel

from workbench.core.base_model import FrozenModel, describe_validation_error
from workbench.core.errors import SettingsError
from workbench.util.text import did_you_mean

_SERVER_TYPES = ("", "stdio", "http", "streamable-http", "streamableHttp", "sse")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def _as_variable(value: object) -> object:
    """People write numbers and booleans without quotes."""
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _checked_variables(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"{name!r} cannot be a variable")
    return variables


_Text = Annotated[str, BeforeValidator(_as_variable)]
Variables = Annotated[dict[str, _Text], AfterValidator(_checked_variables)]


class OAuthSettings(FrozenModel):
    """The client to use if the authorization server does not let one register by itself."""

    model_config = ConfigDict(alias_generator=to_camel)

    client_id: str = ""
    callback_port: int = Field(default=0, ge=0, le=65535)
    # They are separated by spaces.
    scopes: str = ""


class ServerSettings(FrozenModel):
    """How to start or reach one MCP server."""

    type: str = ""
    command: str = ""
    args: tuple[_Text, ...] = ()
    env: Variables = Field(default_factory=dict)
    # The folder in which the command starts, relative to the project.
    cwd: str = ""
    url: str = ""
    headers: dict[str, _Text] = Field(default_factory=dict)
    oauth: OAuthSettings = OAuthSettings()
    disabled: bool = False
    # Why the entry cannot be used. Workbench sets this, so that one bad entry costs no other server.
    _problem: str = PrivateAttr(default="")

    @classmethod
    def unusable(cls, problem: str) -> Self:
        settings = cls()
        settings._problem = problem
        return settings

    def expanded(self, project: Path) -> Self:
        """Returns a copy with `${VAR}`, `${VAR:-default}` and a leading `~` filled in.

        Raises SettingsError if the server cannot be started with these settings.
        """
        if self._problem:
            raise SettingsError(self._problem)
        if self.type not in _SERVER_TYPES:
            hint = did_you_mean(self.type, _SERVER_TYPES)
            raise SettingsError(
                f"Workbench knows no server of type {self.type}{hint}; use stdio, http or sse."
            )
        if not self.command and not self.url:
            raise SettingsError("It needs a command or a url.")
        variables = {**os.environ, "CLAUDE_PROJECT_DIR": str(project)}

        def expand(text: str) -> str:
            return _VARIABLE.sub(partial(_variable_value, variables), text)

        def expand_path(text: str) -> str:
            return os.path.expanduser(expand(text))

        return self.model_copy(
            update={
                "command": expand_path(self.command),
                "cwd": expand_path(self.cwd),
                "url": expand(self.url),
                "args": tuple(expand_path(argument) for argument in self.args),
                "env": {name: expand(value) for name, value in self.env.items()},
                "headers": {name: expand(value) for name, value in self.headers.items()},
            }
        )


def _variable_value(variables: Mapping[str, str], match: re.Match[str]) -> str:
    name, default = match.groups()
    value = variables.get(name)
    if value is None and default is None:
        raise SettingsError(f"The variable {name} is not set.")
    return value or default or ""


def _usable_or_not(entry: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(entry)
    except ValidationError as error:
        return ServerSettings.unusable(f"Its entry cannot be used: {describe_validation_error(error)}.")


ServerEntry = Annotated[ServerSettings, WrapValidator(_usable_or_not)]
