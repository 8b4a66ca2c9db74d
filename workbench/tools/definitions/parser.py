"""Turns the Markdown file of a skill, a subagent or a slash command into its definition."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.core.events import CallLimits
from workbench.core.rules import split_rule
from workbench.core.tool_names import BUILTIN_TOOLS
from workbench.tools.definitions.definition import Definition
from workbench.util.front_matter import FrontMatterField, parse_front_matter
from workbench.util.text import decode_text, did_you_mean, one_line, undecodable_line, well_formed

_RULE = re.compile(r"[^\s,()]++(?:\((?:[^()]|\([^()]*+\))*+\))?")
_SHELL_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`|^```!", re.MULTILINE)
_MAX_CHARACTERS = 200_000
MAX_BYTES = 4 * (_MAX_CHARACTERS + 1)
_MAX_DESCRIPTION = 1024
_MAX_WARNINGS = 4

_SKILL_KEYS = (
    "name description when_to_use argument-hint arguments allowed-tools disallowed-tools"
    " disable-model-invocation user-invocable paths"
).split()
_AGENT_KEYS = (
    "name description tools disallowedTools model permissionMode maxTurns skills omitClaudeMd".split()
)
# These only describe a definition, so there is nothing to obey.
_DESCRIPTIVE_KEYS = ("license", "compatibility", "metadata", "version", "author")
# These restrict, so they count however they are spelt.
_RESTRICTING_KEYS = ("disallowed-tools", "disallowedTools", "disable-model-invocation", "permissionMode")
# These are keys of Claude Code, and only look like misspellings of the ones above.
_FOREIGN_KEYS = ("model", "hooks", "color", "context", "agent", "effort", "memory", "shell")
# A subagent never has more rights than its run, so these are not obeyed.
_MODES_WITH_MORE_RIGHTS = ("acceptedits", "auto", "bypasspermissions")
_FALSE = ("false", "no", "off", "0")

Fields = Mapping[str, FrontMatterField]


def _tool_rules(written: FrontMatterField | None) -> tuple[str, ...] | None:
    if written is None or written.value == "":
        return None
    items = written.value if isinstance(written.value, list) else [written.value]
    try:
        if not all(isinstance(each, str) for each in items):
            raise ValueError("its tools are neither a list nor names")
        text = well_formed(" ".join(map(str, items)))
        # What a stray bracket leaves, such as the `*` of `Bash (git *)`, would allow far too much.
        if _RULE.sub("", text).replace(",", "").strip():
            raise ValueError("a bracket among its tools is not closed, or stands apart from the tool's name")
        rules = tuple(_RULE.findall(text))
        for rule in rules:
            split_rule(rule)
    except ValueError as error:
        raise ValueError(f"line {written.line}: {error}") from None
    return rules


def _text_of(written: FrontMatterField | None) -> str:
    if written and not isinstance(written.value, str):
        raise ValueError(f"line {written.line}: its {written.key} must be text; put it in quotes")
    return well_formed(str(written.value)).strip() if written else ""


def _words_of(written: FrontMatterField | None) -> tuple[str, ...]:
    """Reads a list, or words between commas or spaces."""
    if written is None:
        return ()
    items = written.value if isinstance(written.value, list) else re.split(r"[\s,]+", str(written.value))
    return tuple(well_formed(item) for item in items if item and isinstance(item, str))


def _is_true(written: FrontMatterField | None, *, default: bool) -> bool:
    if written is None or written.value == "":
        return default
    return str(written.value).lower() not in _FALSE


def _without_style(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def _sort_fields(
    front_matter: Sequence[FrontMatterField], known: Sequence[str], tools_key: str
) -> tuple[Fields, list[str], list[str]]:
    """Returns the fields by key, a warning for each repeated or misspelt key, and the unsupported keys."""
    restricting = {_without_style(key): key for key in _RESTRICTING_KEYS if key in known}
    fields: dict[str, FrontMatterField] = {}
    warnings = []
    unsupported = []
    for each in front_matter:
        key = restricting.get(_without_style(each.key), each.key)
        if key not in known and key not in _DESCRIPTIVE_KEYS:
            intended = tools_key if _without_style(key) in ("tools", "allowedtools") else key
            if key not in _FOREIGN_KEYS and (suggestion := did_you_mean(intended, known)):
                warnings.append(f"line {each.line}: {one_line(key)} is ignored{suggestion}")
            else:
                unsupported.append(one_line(key))
        elif first := fields.get(key):
            repetition = f"line {each.line}: {key} is on line {first.line} too"
            if key.lower().endswith("tools") and _tool_rules(first) != _tool_rules(each):
                raise ValueError(f"{repetition}; join the two")
            warnings.append(f"{repetition}, and this one holds")
        fields[key] = each
    return fields, warnings, unsupported


def _decode(data: bytes) -> str:
    text = decode_text(data)
    if len(data) > MAX_BYTES or len(text) > _MAX_CHARACTERS:
        raise ValueError(f"it is over the limit of {_MAX_CHARACTERS:,} characters")
    if "\0" in text:
        line = text.partition("\0")[0].count("\n") + 1
        raise ValueError(f"line {line}: it holds a byte that is not text")
    return text


def parse_definition(kind: str, path: Path, data: bytes, *, is_for_claude_code: bool = False) -> Definition:
    """Parses one file, whose `kind` is "skills", "agents" or "commands". Raises ValueError."""
    text = _decode(data)
    front_matter, body = parse_front_matter(text)
    tools_key = "tools" if kind == "agents" else "allowed-tools"
    known = _AGENT_KEYS if kind == "agents" else _SKILL_KEYS
    fields, warnings, unsupported = _sort_fields(front_matter, known, tools_key)
    warnings = warnings[:_MAX_WARNINGS]
    if line := undecodable_line(text):
        warnings.append(f"line {line}: some characters are lost, since it is not saved as UTF-8")
    if kind != "agents" and _SHELL_COMMAND.search(body):
        unsupported.append("!`command`")

    name = _text_of(fields.get("name"))
    description = _text_of(fields.get("description"))
    if not description and (kind == "agents" or (kind == "skills" and not body)):
        line = fields["description"].line if "description" in fields else 1
        problem = f"line {line}: it has no description"
        if not front_matter:
            problem += " between two lines of --- at its top"
        raise ValueError("; ".join([problem, *warnings]))
    if kind == "commands" or not name:
        name = path.parent.name if kind == "skills" else path.stem

    tools = fields.get(tools_key)
    definition = Definition(
        # The name must match what people type, and macOS stores accents apart from their letters.
        name=unicodedata.normalize("NFC", "-".join(name.split())),
        description=one_line(description or body.partition("\n\n")[0].lstrip("# "), _MAX_DESCRIPTION),
        body=body,
        path=path,
        tools=_tool_rules(tools),
        tools_line=tools.line if tools else 0,
        limits=_limits_of(fields, is_subagent=kind == "agents"),
        warnings=tuple(warnings),
        unsupported=tuple(unsupported),
    )
    if kind == "agents":
        return _as_subagent(definition, fields)
    if kind == "commands":  # A command's list only saves approvals in Claude Code, and Workbench saves none.
        definition = definition._replace(tools=None)
    elif is_for_claude_code and definition.tools is not None:  # There the list does not take tools away.
        unasked = definition.tools if definition.limits.unasked is None else definition.limits.unasked
        limits = definition.limits.model_copy(update={"unasked": unasked})
        definition = definition._replace(tools=None, limits=limits)
    return _as_skill(definition, fields)


def _mode_of(fields: Fields) -> str:
    return _without_style(_text_of(fields.get("permissionMode")))


def _with_likely_tool(rule: str) -> str:
    """A denial of `write` or `Bsah` must not leave Write or Bash allowed."""
    name, bracket, rest = rule.partition("(")
    for tool in BUILTIN_TOOLS:
        if sorted(tool.lower()) == sorted(name.lower()):
            return tool + bracket + rest
    return rule


def _limits_of(fields: Fields, *, is_subagent: bool) -> CallLimits:
    denied = _tool_rules(fields.get("disallowed-tools") or fields.get("disallowedTools")) or ()
    mode = _mode_of(fields)
    # Each of these may restrict in a way that Workbench cannot, so the user is asked instead.
    has_other_agent = "agent" in fields and fields["agent"].value not in ("", "general-purpose")
    has_hooks = "hooks" in fields and any(
        event in str(fields["hooks"].value) for event in ("PreToolUse", "PermissionRequest")
    )
    has_misspelt_list = (
        "tools" not in fields and is_subagent and "allowedtools" in map(_without_style, fields)
    )
    mode_asks = mode not in ("", "plan", "dontask", *_MODES_WITH_MORE_RIGHTS)
    asks = has_hooks or has_other_agent or "isolation" in fields or has_misspelt_list or mode_asks
    return CallLimits(
        denied=tuple(dict.fromkeys((*denied, *map(_with_likely_tool, denied)))),
        unasked=() if asks else None,
        is_read_only=mode == "plan",
        denies_instead_of_asking=mode == "dontask",
    )


def _as_skill(definition: Definition, fields: Fields) -> Definition:
    when_to_use = _text_of(fields.get("when_to_use"))
    if paths := _words_of(fields.get("paths")):
        when_to_use += f" Use it only for files that match {', '.join(paths)}."
    return definition._replace(
        is_for_model=not _is_true(fields.get("disable-model-invocation"), default=False),
        is_for_user=_is_true(fields.get("user-invocable"), default=True),
        when_to_use=one_line(when_to_use, _MAX_DESCRIPTION),
        argument_hint=one_line(_text_of(fields.get("argument-hint"))),
        argument_names=_words_of(fields.get("arguments")),
    )


def _as_subagent(definition: Definition, fields: Fields) -> Definition:
    max_turns = _text_of(fields.get("maxTurns"))
    if max_turns and not re.fullmatch("[1-9][0-9]{0,5}", max_turns):
        raise ValueError(f"line {fields['maxTurns'].line}: its maxTurns must be a number above 0")
    mode = _text_of(fields.get("permissionMode"))
    if _mode_of(fields) not in ("", "default", "manual", "plan", "dontask"):
        definition = definition._replace(
            unsupported=(*definition.unsupported, f"permissionMode {one_line(mode)}")
        )
    return definition._replace(
        model=_text_of(fields.get("model")),
        max_turns=int(max_turns) if max_turns else None,
        preloaded_skills=_words_of(fields.get("skills")),
        has_instructions=not _is_true(fields.get("omitClaudeMd"), default=False),
    )
