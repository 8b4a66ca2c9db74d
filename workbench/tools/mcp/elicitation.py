"""Turns a server's request for input into ordinary questions, one for each field of its form."""

import json
import math
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types

from workbench.core.proposals import ActionProposal
from workbench.system.desktop.external_programs import open_in_browser
from workbench.tools.mcp.running_call import Ask
from workbench.util.json_schema import Schema
from workbench.util.text import code_block

_MAX_FIELDS = 20
_MAX_CHOICES = 10
_MAX_MESSAGE = 4000
_BOOLEANS = {"Yes": True, "No": False}


class _NobodyThereError(Exception):
    pass


async def elicit(server: str, request: types.ElicitRequestParams, ask: Ask) -> types.ElicitResult:
    async def question(text: str, choices: tuple[str, ...] = ()) -> str:
        """Returns the answer, which is empty if the user has skipped the question."""
        proposal = ActionProposal(
            title=f"The MCP server {server} asks",
            text=f"{request.message[:_MAX_MESSAGE]}\n\n{text}".strip(),
            verb="Answer",
            about="question",
            choices=choices,
        )
        answer = await ask(proposal)
        if answer is None:
            raise _NobodyThereError
        return answer.note.strip()

    try:
        if isinstance(request, types.ElicitRequestURLParams):
            return await _open_page(request.url, question)
        return await _fill_in_form(request.requested_schema, question)
    except _NobodyThereError:
        return types.ElicitResult(action="cancel")


async def _open_page(url: str, question: Callable[..., Awaitable[str]]) -> types.ElicitResult:
    if url.startswith(("https://", "http://")):
        choice = "Open it in the browser"
        if await question(f"It wants you to open this page:\n{code_block(url)}", (choice,)) == choice:
            open_in_browser(url)
            return types.ElicitResult(action="accept")
    return types.ElicitResult(action="decline")


async def _fill_in_form(form: Schema, question: Callable[..., Awaitable[str]]) -> types.ElicitResult:
    fields = form.get("properties") or {}
    if len(fields) > _MAX_FIELDS:
        return types.ElicitResult(action="decline")
    content: dict[str, Any] = {}
    has_answered = False
    for number, (name, field) in enumerate(fields.items(), 1):
        choices = _choices_of(field)
        is_required = name in form.get("required", ())
        place = f" ({number} of {len(fields)})" if len(fields) > 1 else ""
        label = _label_of(f"{field.get('title') or name}{place}", field, choices, is_required=is_required)
        problem = ""
        while answer := await question(f"{label}{problem}", tuple(choices)[:_MAX_CHOICES]):
            try:
                content[name] = _value_of(answer, field, choices)
                has_answered = True
                break
            except ValueError as error:
                problem = f"\n\nThat answer does not fit: {error}."
        else:
            if is_required:
                return types.ElicitResult(action="decline")
            if "default" in field:
                content[name] = field["default"]
    if not fields:
        has_answered = (await question("", tuple(_BOOLEANS))).lower() == "yes"
    if not has_answered:
        return types.ElicitResult(action="decline")
    return types.ElicitResult(action="accept", content=content)


def _choices_of(field: Schema) -> dict[str, object]:
    """Maps the label of each value that the field offers to that value."""
    if field.get("type") == "boolean":
        return dict(_BOOLEANS)
    field = field.get("items", field)
    if "enum" in field:
        return dict(zip(map(str, field.get("enumNames") or field["enum"]), field["enum"], strict=False))
    options = [each for each in field.get("oneOf") or field.get("anyOf") or () if "const" in each]
    return {str(option.get("title", option["const"])): option["const"] for option in options}


def _label_of(title: str, field: Schema, choices: dict[str, object], *, is_required: bool) -> str:
    sentences = [title, field.get("description", "")]
    if len(choices) > _MAX_CHOICES:
        sentences.append(f"The choices are {', '.join(choices)}.")
    if field.get("type") == "array":
        sentences.append("To give several, type them with commas between.")
    if is_required:
        sentences.append("If you skip this, the server's request is declined.")
    elif "default" in field:
        sentences.append(f"If you skip this, it is {json.dumps(field['default'], ensure_ascii=False)}.")
    return "\n\n".join(str(sentence) for sentence in sentences if sentence)


def _value_of(answer: str, field: Schema, choices: dict[str, object]) -> object:
    """Raises ValueError with the reason if the field does not take the answer."""
    kind = field.get("type")
    if kind == "array":
        items = [answer] if answer in choices else answer.split(",")
        return [_value_of(item.strip(), field.get("items", {}), choices) for item in items]
    if answer in choices:
        return choices[answer]
    if choices:
        for label, value in choices.items():
            if answer.lower() in (label.lower(), str(value).lower()):
                return value
        raise ValueError("it is none of the choices")
    if kind not in ("integer", "number"):
        return answer
    try:
        number = int(answer) if kind == "integer" else float(answer)
    except ValueError:
        raise ValueError(
            "it must be a whole number" if kind == "integer" else "it must be a number"
        ) from None
    lowest, highest = field.get("minimum", -math.inf), field.get("maximum", math.inf)
    if not lowest <= number <= highest or abs(number) == math.inf:
        raise ValueError(f"it must be from {lowest} to {highest}")
    return number
