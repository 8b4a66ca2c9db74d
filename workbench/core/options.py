"""The choices that a run is made with. They are stored in its log."""

from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic.alias_generators import to_camel

from workbench.core.base_model import FrozenModel, describe_validation_error, optional
from workbench.core.errors import SettingsError
from workbench.core.rules import VERDICTS, Rule, split_rule

Mode = Literal["ask", "edits", "plan", "auto", "bypass"]
# The mode for each accepted value of the `defaultMode` setting, including Claude Code's values.
MODE_NAMES: dict[str, Mode] = {mode: mode for mode in get_args(Mode)} | {
    "default": "ask",
    "manual": "ask",
    "dontAsk": "ask",
    "acceptEdits": "edits",
    "bypassPermissions": "bypass",
}

TOUR_PROVIDER = "tour"


def _checked_rule(text: str) -> str:
    split_rule(text)
    return text.strip()


RuleText = Annotated[str, AfterValidator(_checked_rule)]


class Permissions(FrozenModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="allow")

    # Claude Code saves scraps of commands here. A bad allow rule allows nothing, so it is only reported.
    allow: tuple[Annotated[str, AfterValidator(str.strip)], ...] = ()
    ask: tuple[RuleText, ...] = ()
    deny: tuple[RuleText, ...] = ()
    additional_directories: tuple[str, ...] = ()
    default_mode: str = ""
    # Claude Code's value for these two is "disable".
    disable_bypass_permissions_mode: str | bool = ""
    disable_auto_mode: str | bool = ""
    block_reads_outside_working_directories: bool = False
    block_writes_outside_working_directories: bool = False
    deny_instead_of_prompting: bool = False


def rules_of(permissions: Permissions, source: str, base: object) -> list[Rule]:
    return [
        Rule(verdict, text, source, str(base))
        for verdict in VERDICTS
        for text in getattr(permissions, verdict)
    ]


def checked_base_url(url: str) -> str:
    url = url.strip().rstrip("/")
    if not url:
        return url
    parts = urlsplit(url)
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("a base URL cannot hold a password or a query, since it is stored with the run")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError(f"{url!r} is not an address like http://localhost:11434/v1")
    return url


BaseUrl = Annotated[str, AfterValidator(checked_base_url)]


Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


# The cloud through which a model is reached. It is empty for a vendor's own API and for any other server.
Route = Literal["", "bedrock", "vertex", "azure"]
_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ModelPrices(FrozenModel):
    """A model's prices, in US dollars per million tokens. The cache's default to the price of input."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")

    input: _Price
    output: _Price
    cache_read: _Price | None = None
    cache_write: _Price | None = None


class ModelOptions(FrozenModel):
    """The options that choose and configure a model. A profile holds one set of them."""

    provider: str = "openai-chat"
    base_url: BaseUrl = ""
    # A name that is copied from a web page can bring no-break spaces.
    model: Annotated[str, AfterValidator(lambda name: name.replace("\xa0", " ").strip())] = ""
    context_window: int | None = Field(default=None, ge=1)
    max_output_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = Field(default=None, ge=0, le=2)
    # An effort, or a budget in tokens. None leaves it to the server.
    thinking: Effort | Annotated[int, Field(ge=1)] | None = None
    cache: Literal["none", "short", "long"] = "short"
    stream: bool = True
    web_search: bool = False
    # A short prompt and the core tools only, for small models.
    compact: bool = False
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    route: Route = Field(default="", exclude_if=lambda route: not route)
    # The version of Azure's dated API. Without one, its v1 API is used.
    api_version: str | None = optional()
    prices: ModelPrices | None = optional()

    def model_part(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ModelOptions.model_fields}


def parse_tool_caps(text: str) -> dict[str, str]:
    """Parses text such as "WebFetch=10, Bash=50"."""
    caps = {}
    for item in text.split(","):
        if item.strip():
            name, _, limit = item.partition("=")
            caps[name.strip()] = limit.strip()
    return caps


class RunLimits(FrozenModel):
    """The limits that the guards enforce. The cost is for the whole run, and the others for one prompt."""

    guards: Literal["smooth", "strict"] = "smooth"
    max_turns: int | None = Field(default=None, ge=1)
    max_calls: int | None = Field(default=None, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    # A profile can set this too, which is why `ModelOptions` has the same field.
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    max_minutes: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    tool_caps: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    # How often a failed request is sent again.
    retries: int = Field(default=2, ge=0)
    # The conversation is compacted when it fills this percentage of the context window.
    compact_at: int = Field(default=80, ge=30, le=95)


class Options(RunLimits, ModelOptions):
    # The profile's name. What may be secret in it, such as headers, is looked up by this and never stored.
    profile: str = ""
    mode: Mode = "ask"
    # The rules and added folders of this run alone.
    allow: tuple[RuleText, ...] = ()
    ask: tuple[RuleText, ...] = ()
    deny: tuple[RuleText, ...] = ()
    added_folders: tuple[str, ...] = ()
    # The digest of the project's configuration, where it is trusted for this run alone.
    trusted: str = ""
    # The check's command for this run alone. None leaves it to the settings, and "" switches it off.
    check: str | None = optional()
    # The ACP agent that does the work in place of the model, and what is chosen for each of its options.
    acp: str | None = optional()
    acp_choices: dict[str, str] | None = optional()
    # The digest of the project's files for such agents, where they are trusted for this run alone.
    trusted_for_agents: str | None = optional()

    @property
    def agent_or_model(self) -> str:
        return self.acp or self.model

    @property
    def is_tour(self) -> bool:
        return self.provider == TOUR_PROVIDER

    @property
    def permissions(self) -> Permissions:
        # The rules were checked when the user gave them. Stored ones are not judged again.
        return Permissions.model_construct(
            allow=self.allow, ask=self.ask, deny=self.deny, additional_directories=self.added_folders
        )

    def model_defaults_for(self, other: "Options") -> dict[str, object]:
        """Returns the changes that give `other` this model if it has none, as is usual after an import."""
        has_model = other.model and (other.base_url or other.provider == TOUR_PROVIDER)
        if has_model:
            return {}
        return self.model_part() | {"profile": self.profile}

    def changed(self, **changes: Any) -> "Options":
        """Returns a copy with these changes. Only the changes are validated."""
        if not changes:
            return self
        if changes.get("model", self.model) != self.model:
            changes.setdefault("prices", None)  # They were those of the old model.
        try:
            validated = Options.model_validate(changes)
        except ValidationError as error:
            raise SettingsError(f"Bad option {describe_validation_error(error)}.") from None
        return self.model_copy(update={name: getattr(validated, name) for name in validated.model_fields_set})


# The pydantic errors for a value that has the right type but breaks a limit of ours.
_LIMIT_ERRORS = {"greater_than", "greater_than_equal", "less_than_equal", "finite_number", "value_error"}


def _read_leniently(stored: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Keeps a stored value that is outside today's limits. One that has no meaning today gets its default."""
    try:
        return validate(stored)
    except ValidationError as error:
        if not isinstance(stored, dict):
            raise
        problems = error.errors()
    refused = {str(problem["loc"][0]) for problem in problems}
    meaningless = {str(problem["loc"][0]) for problem in problems if problem["type"] not in _LIMIT_ERRORS}
    options = Options.model_validate({name: value for name, value in stored.items() if name not in refused})
    kept = {}
    for name in refused - meaningless:
        value = stored[name]
        kept[name] = tuple(value) if isinstance(value, list) else value
    return options.model_copy(update=kept)


# The type of options inside anything that is stored, which a release with other limits may have written.
StoredOptions = Annotated[Options, WrapValidator(_read_leniently)]
