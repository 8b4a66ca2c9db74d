"""The names of the built-in tools, and names for MCP tools that every model server accepts."""

import hashlib
import re

MCP_PREFIX = "mcp__"
BUILTIN_TOOLS = (
    "Read Glob Grep Write Edit MultiEdit NotebookEdit Bash BashOutput KillShell WebFetch TodoWrite Skill Task"
    " AskUser Finish ExitPlanMode"
).split()

_MAX_NAME_LENGTH = 64
_MAX_SERVER_LENGTH = 40
_HASH_LENGTH = 6


def _sanitize(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)


def _stem(name: str, max_length: int) -> str:
    """Return as much of a name as leaves room for an underscore and the hash."""
    return name[: max_length - _HASH_LENGTH - 1]


def valid_name(name: str, max_length: int = _MAX_NAME_LENGTH) -> str:
    """Return a name that servers accept. One that must change gets a hash, so different names stay apart."""
    sanitized = _sanitize(name)
    if sanitized == name and len(name) <= max_length:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{_stem(sanitized, max_length)}_{digest[:_HASH_LENGTH]}"


def mcp_name(server: str, tool: str = "") -> str:
    """Return the name under which a server's tool is offered, or the prefix of all its tools."""
    # The server's part is shortened by itself, so that a rule for the whole server fits all its tools.
    name = MCP_PREFIX + valid_name(_sanitize(server), _MAX_SERVER_LENGTH)
    if tool:
        name += f"__{tool}"
    return valid_name(name)


def mcp_patterns(name_in_rule: str, include_similar: bool) -> list[str]:
    """Return patterns for the offered names that a rule may mean.

    Similar names are those that differ only in characters which a tool's name cannot hold.
    """
    server, _, tool = name_in_rule.removeprefix(MCP_PREFIX).partition("__")
    patterns = [name_in_rule]
    if "*" not in server:
        if "*" in tool:
            patterns.append(f"{mcp_name(server)}__{tool}")
        else:
            patterns.append(mcp_name(server, tool))
    if include_similar:
        sanitized = "*".join(_sanitize(piece) for piece in name_in_rule.split("*"))
        any_hash = "[0-9a-f]" * _HASH_LENGTH
        patterns += [sanitized, f"{sanitized}__*", f"{_stem(sanitized, _MAX_NAME_LENGTH)}_{any_hash}"]
    return list(dict.fromkeys(patterns))
