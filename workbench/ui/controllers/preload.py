"""Loads the engine's slow parts in a thread, so that their first use does not hold up the window."""

import importlib

from workbench.core.options import Options

# With these come all the modules that the controllers and `Engine` import on first use.
_AGENT_MODULES = (
    "agent.run",
    "agent.builtin.backend",
    "agent.history.export",
    "agent.project.rule_tester",
    "providers.discovery",
    "tools.builtin",
)


def import_agent() -> None:
    """Import the code that runs a run. The panels are shown without it."""
    for name in _AGENT_MODULES:
        importlib.import_module(f"workbench.{name}")


def prepare_first_request() -> None:
    """Import the HTTP client and build the tools' schemas."""
    from workbench.providers.http import import_http
    from workbench.tools.builtin import BUILT_IN

    import_http()
    for tool in BUILT_IN:
        _ = tool.estimated_characters  # Reading it builds the tool's schema, which the tool caches.


def load_prices(options: Options) -> None:
    """Load the price list, which the end of the first reply would otherwise wait for."""
    from workbench.providers.prices import prices_for

    prices_for(options)
