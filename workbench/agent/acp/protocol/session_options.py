"""An agent's modes, models and other options, in one form whichever way the agent offers them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from workbench.core.events import AgentChoice, AgentOption

MODE = "mode"
MODEL = "model"
# The ids under which agents have the mode that asks before every edit and command.
_ASKING_MODES = ("default", "read-only", "ask", "manual", "build")
_PLAN_MODE = "plan"
_DOES_NOT_ASK = "In this mode the agent would not ask, so your rules and hooks would not bind it."


@dataclass
class SessionOptions:
    by_key: dict[str, AgentOption] = field(default_factory=dict)
    # By key, the agent's own id of each option that is set by `session/set_config_option`.
    _config_ids: dict[str, str] = field(default_factory=dict)

    @property
    def asking_mode(self) -> str | None:
        mode = self.by_key.get(MODE)
        return _asking_mode([choice.value for choice in mode.choices]) if mode else None

    def take_modes(self, modes: schema.SessionModeState | None) -> None:
        if modes:
            self._put(
                MODE, "Mode", modes.current_mode_id, [(each.id, each.name) for each in modes.available_modes]
            )

    def take_models(self, models: object) -> None:
        """Gemini lists its models in a field that is not a stable part of the protocol."""
        match models:
            case {"currentModelId": str(current), "availableModels": list(available)}:
                entries = [each for each in available if isinstance(each, dict) and "modelId" in each]
                choices = [
                    (str(each["modelId"]), str(each.get("name") or each["modelId"])) for each in entries
                ]
                self._put(MODEL, "Model", current, choices)

    def take_config_options(self, options: Iterable[object] | None) -> None:
        for option in options or ():
            if not isinstance(option, schema.SessionConfigOptionSelect):
                continue
            key = str(option.category) if option.category in (MODE, MODEL) else option.id
            if self._config_ids.setdefault(key, option.id) != option.id:  # The category has several.
                key = option.id
                self._config_ids[key] = option.id
            choices = []
            for entry in option.options:
                group = entry.options if isinstance(entry, schema.SessionConfigSelectGroup) else [entry]
                choices += [(each.value, each.name) for each in group]
            self._put(key, option.name, option.current_value, choices)

    def _put(self, key: str, name: str, current: str, choices: Sequence[tuple[str, str]]) -> None:
        asking = _asking_mode([value for value, _ in choices]) if key == MODE else None
        offered = []
        for value, label in choices:
            is_allowed = asking is None or value in (asking, _PLAN_MODE)
            offered.append(AgentChoice(value=value, name=label, why_not="" if is_allowed else _DOES_NOT_ASK))
        self.by_key[key] = AgentOption(key=key, name=name, current=current, choices=tuple(offered))

    def set_current(self, key: str, value: str) -> None:
        if key in self.by_key:
            self.by_key[key] = self.by_key[key].model_copy(update={"current": value})

    def allows(self, key: str, value: str) -> bool:
        choices = self.by_key[key].choices if key in self.by_key else ()
        return any(choice.value == value and not choice.why_not for choice in choices)

    def request_to_set(self, key: str, value: str) -> tuple[str, dict[str, Any]]:
        """Returns the method and its parameters, but for the session's id."""
        if key in self._config_ids:
            return "session/set_config_option", {"configId": self._config_ids[key], "value": value}
        if key == MODE:
            return "session/set_mode", {"modeId": value}
        return "session/set_model", {"modelId": value}


def _asking_mode(offered: Sequence[str]) -> str | None:
    return next((mode for mode in _ASKING_MODES if mode in offered), None)
