"""The tools, one a file. The two names here are public; docs/extending.md describes them."""

from workbench.tools.own import ToolRegistry, ToolResult

__all__ = ["ToolRegistry", "ToolResult"]
