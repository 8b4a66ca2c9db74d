"""The tools that the model can call. The two names here are public, and docs/extending.md describes them."""

from workbench.tools.registry import ToolRegistry, ToolResult

__all__ = ["ToolRegistry", "ToolResult"]
