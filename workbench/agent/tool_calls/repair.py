"""Repairs a call whose meaning is not in doubt, though its name or its arguments do not fit the tool.

The model's reply stays in the log as it came. A `CallRepaired` event has the call that goes on from there.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.core.messages import ToolCall
from workbench.core.rules import TOOL_ALIASES
from workbench.core.tool import Tool
from workbench.util.json_limits import parse_storable_json
from workbench.util.json_schema import Schema

# Models copy these from the syntax of a call, and put all of the arguments inside.
_WRAPPER_NAMES = ("arguments", "parameters", "args", "input")
_JSON_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}


class RepairedCall(NamedTuple):
    call: ToolCall
    # A few words on each thing that was changed. If there are none, the call is as it came.
    repairs: list[str]


def repair_call(call: ToolCall, tools: Mapping[str, Tool[Any]]) -> RepairedCall:
    """Returns the call as its tool expects it. Whatever is in doubt is left for the validation to refuse."""
    tool = (
        tools.get(call.name)
        or tools.get(TOOL_ALIASES.get(call.name, ""))
        or _tool_in_another_case(call.name, tools)
    )
    if tool is None:
        return RepairedCall(call, [])
    repairer = _ArgumentRepairer(tool)
    if tool.name != call.name:
        repairer.repairs.append(f"{call.name} was taken for {tool.name}")
    args = None if call.args is None else repairer.repair_arguments(call.args)
    if not repairer.repairs:
        return RepairedCall(call, [])
    repaired = call.model_copy(update={"name": tool.name, "args": args})
    return RepairedCall(repaired, list(dict.fromkeys(repairer.repairs)))


def _tool_in_another_case(name: str, tools: Mapping[str, Tool[Any]]) -> Tool[Any] | None:
    candidates = [tool for known, tool in tools.items() if known.lower() == name.lower()]
    return candidates[0] if len(candidates) == 1 else None


class _ArgumentRepairer:
    """Fits the arguments of one call to the schema that the model was shown."""

    def __init__(self, tool: Tool[Any]) -> None:
        self._tool = tool
        self._arguments: dict[str, Any] = {}
        self.repairs: list[str] = []

    def repair_arguments(self, args: dict[str, Any]) -> dict[str, Any]:
        schema = self._tool.definition.parameters
        self._arguments = self._rename_keys(self._unwrap(args, schema), schema)
        return self._repair_properties(self._arguments, schema)

    def _unwrap(self, args: dict[str, Any], schema: Schema) -> dict[str, Any]:
        """Turns `{"arguments": {...}}` into its content, if the tool knows every name in that."""
        properties = schema["properties"]
        if len(args) != 1 or not properties:
            return args
        ((name, value),) = args.items()
        if name not in _WRAPPER_NAMES or name in properties:
            return args
        if isinstance(value, str):
            value = parse_storable_json(value)
        if not isinstance(value, dict) or not all(self._property_for(key, schema) for key in value):
            return args
        self.repairs.append(f"the arguments were taken out of {name}")
        return value

    def _property_for(self, key: str, schema: Schema) -> str | None:
        """Returns the one property that a key can stand for."""
        properties = schema.get("properties", {})
        if key in properties:
            return key
        if schema.get("additionalProperties") not in (None, False) or "patternProperties" in schema:
            return None  # Any name has a meaning of its own here.
        aliases = self._tool.argument_aliases
        candidates = []
        for name in properties:
            if _without_style(key) in map(_without_style, (name, *aliases.get(name, ()))):
                candidates.append(name)
        return candidates[0] if len(candidates) == 1 else None

    def _rename_keys(self, value: dict[str, Any], schema: Schema) -> dict[str, Any]:
        meant = {key: self._property_for(key, schema) or key for key in value}
        if len(set(meant.values())) < len(meant):  # Two keys claim one property, and either could be right.
            return value
        self.repairs += [f"{key} was taken for {name}" for key, name in meant.items() if key != name]
        return {meant[key]: item for key, item in value.items()}

    def _repair_properties(self, value: dict[str, Any], schema: Schema) -> dict[str, Any]:
        repaired = {}
        for name, item in value.items():
            item_schema = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            repaired[name] = self._repair_value(name, item, item_schema)
        return repaired

    def _repair_value(self, name: str, value: object, schema: object) -> object:
        branches = _typed_branches(schema)
        if not branches:
            return value
        if not _fitting(value, branches):
            converted = self._convert(value, branches)
            if converted is None:
                return value
            before, after = _JSON_TYPES[type(value)], _JSON_TYPES[type(converted)]
            self.repairs.append(f"{name} was converted from {before} to {after}")
            value = converted

        fitting = _fitting(value, branches)
        if len(fitting) != 1:
            return value
        if isinstance(value, dict):
            return self._repair_properties(self._rename_keys(value, fitting[0]), fitting[0])
        if isinstance(value, list) and "prefixItems" not in fitting[0]:
            return [self._repair_value(name, item, fitting[0].get("items")) for item in value]
        return value

    def _convert(self, value: object, branches: list[Schema]) -> object:
        """Returns the value in a type that one of the branches takes, or None if there is no sure way."""
        if isinstance(value, str):
            # Chat templates print booleans as Python does, and models follow them.
            value = parse_storable_json(value.lower() if value in ("True", "False") else value)
            if _fitting(value, branches):
                return value
        elif _fitting("", branches):
            # A fraction is left alone, since 1.10 would become "1.1".
            if type(value) is int:
                return str(value)
            return self._tool.json_as_text(value, self._arguments) if _holds_an_object(value) else None
        if isinstance(value, dict):
            for branch in _fitting([], branches):
                if _fitting(value, _typed_branches(branch.get("items"))):
                    return [value]
        return None


def _without_style(name: str) -> str:
    """Makes `filePath` and `file_path` equal. A flag stays as it is, since `-c` is not `-C`."""
    if len(name) <= 2:
        return name
    return name.replace("_", "").replace("-", "").lower()


def _holds_an_object(value: object) -> bool:
    """Says whether a value can only be meant as JSON. A list of words could also be lines, or a command."""
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict)


def _typed_branches(schema: object) -> list[Schema]:
    """Returns a schema for each type that is allowed, or none at all if any type is."""
    if not isinstance(schema, dict):
        return []
    types = schema.get("type")
    if isinstance(types, str):
        return [schema]
    if isinstance(types, list):
        return [schema | {"type": name} for name in types]
    alternatives = [_typed_branches(each) for each in schema.get("anyOf") or schema.get("oneOf") or ()]
    if not all(alternatives):
        return []
    return [branch for branches in alternatives for branch in branches]


def _fitting(value: object, branches: list[Schema]) -> list[Schema]:
    """Returns the branches that take a value of this type."""
    types = [_JSON_TYPES.get(type(value))]
    if type(value) is int:
        types.append("number")
    return [branch for branch in branches if branch["type"] in types]
