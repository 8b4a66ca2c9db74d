"""From a run's options to its provider."""

from workbench.core.errors import SettingsError
from workbench.core.options import TOUR_PROVIDER, Options
from workbench.core.provider import Provider
from workbench.core.settings import Home
from workbench.providers.http import Http
from workbench.providers.keys import find_key
from workbench.providers.openai_chat.provider import OpenAIChat
from workbench.providers.tour import TourModel

PROTOCOLS = {"openai-chat": OpenAIChat}


def check_options(options: Options) -> None:
    if options.provider == TOUR_PROVIDER:
        return
    if options.provider not in PROTOCOLS:
        raise SettingsError(f"There is no provider {options.provider!r}; choose from {', '.join(PROTOCOLS)}.")
    if not options.base_url or not options.model:
        raise SettingsError("No model is set; give --base-url and --model, or choose one in the window.")


def connect_provider(options: Options, home: Home, http: Http) -> Provider:
    """Looks the key up, which may block."""
    check_options(options)
    if options.provider == TOUR_PROVIDER:
        return TourModel(options.model)
    return PROTOCOLS[options.provider](options, find_key(home, options.base_url), http)
