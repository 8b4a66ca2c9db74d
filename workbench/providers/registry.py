"""Creates the provider that a run's options ask for."""

from workbench.config.app_dirs import AppDirs
from workbench.config.settings import Profile, load_settings
from workbench.core.errors import SettingsError
from workbench.core.options import TOUR_PROVIDER, Options
from workbench.core.provider import Provider
from workbench.providers.api_keys import find_key, known_keys, overriding_key
from workbench.providers.credentials import Credentials
from workbench.providers.http import Http
from workbench.providers.http_provider import HttpProvider
from workbench.providers.key_command import CommandKey
from workbench.providers.learned_capabilities import LearnedCapabilities
from workbench.providers.protocols.anthropic import AnthropicEncoder
from workbench.providers.protocols.gemini import GeminiEncoder
from workbench.providers.protocols.openai_chat import OpenAIChatEncoder
from workbench.providers.protocols.openai_responses import OpenAIResponsesEncoder
from workbench.providers.protocols.request_encoder import RequestEncoder
from workbench.providers.routes.catalog import (
    ROUTE_ENCODERS,
    check_route,
    cloud_credentials,
    is_own_server,
    key_for_cloud,
)
from workbench.providers.tour_provider import TourProvider

# The supported protocols, by name. `config.presets.PROTOCOLS` lists the same names.
ENCODERS: dict[str, type[RequestEncoder]] = {
    encoder.name: encoder
    for encoder in (OpenAIChatEncoder, OpenAIResponsesEncoder, AnthropicEncoder, GeminiEncoder)
}


def check_options(options: Options) -> None:
    """Raises SettingsError unless the options name a protocol, a server and a model, or an ACP agent."""
    if options.provider == TOUR_PROVIDER or options.acp:
        return
    if options.provider not in ENCODERS:
        raise SettingsError(f"There is no protocol {options.provider!r}; choose from {', '.join(ENCODERS)}.")
    if options.route:
        check_route(options)
    if not options.base_url or not options.model:
        raise SettingsError(
            "No model is set; give --model with --provider or --base-url, or choose one in the window."
        )


def create_http_provider(
    options: Options,
    home: AppDirs,
    http: Http,
    run_id: str = "",
    key: str = "",
    profile: Profile | None = None,
) -> HttpProvider:
    """Creates a provider. It looks up the key and the profile unless they are given, which may block."""
    if profile is None and options.profile:
        profile = load_settings(home).profile_for(options)
    profile = profile or Profile()
    encoder = _new_encoder(options, run_id)
    key = key or overriding_key()
    credentials: Credentials | None = None
    if not key and profile.key_command:
        credentials = CommandKey(profile.key_command, encoder.headers)
    elif not key:
        key = find_key(home, options.base_url)
        if not key and options.route and is_own_server(options, profile):
            key, credentials = _cloud_sign_in(options, profile)
    return HttpProvider(
        encoder,
        key,
        http.with_credentials(credentials) if credentials else http,
        profile.headers,
        known_keys(home),
        LearnedCapabilities(home.learned_capabilities_file, options),
        profile.extra_body,
    )


def _new_encoder(options: Options, run_id: str) -> RequestEncoder:
    if not options.route:
        return ENCODERS[options.provider](options, run_id)
    check_route(options)
    return ROUTE_ENCODERS[options.route][options.provider](options, run_id)


def _cloud_sign_in(options: Options, profile: Profile) -> tuple[str, Credentials | None]:
    """Returns the key in the cloud's usual variable or, if there is none, the credentials of its library."""
    if any(name.lower() in ("authorization", "api-key") for name in profile.headers):
        return "", None
    # A profile that names its AWS profile means that one, whatever the environment holds.
    if not profile.aws_profile and (key := key_for_cloud(options)):
        return key, None
    return "", cloud_credentials(options.route, options.base_url, profile.aws_profile)


def connect_provider(options: Options, home: AppDirs, http: Http, run_id: str) -> Provider:
    check_options(options)
    if options.provider == TOUR_PROVIDER:
        return TourProvider(options)
    return create_http_provider(options, home, http, run_id)
