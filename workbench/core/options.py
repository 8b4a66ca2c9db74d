"""The choices that a run is made with. They are stored in its log."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError

from workbench.core.errors import SettingsError
from workbench.core.model import Frozen, problems_in

Mode = Literal["ask", "edits", "bypass"]

TOUR_PROVIDER = "tour"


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


class Options(Frozen):
    provider: str = "openai-chat"
    base_url: BaseUrl = ""
    model: str = ""
    mode: Mode = "ask"
    max_turns: int | None = Field(default=None, ge=1)
    retries: int = Field(default=2, ge=0)

    def model_for(self, other: "Options") -> dict[str, object]:
        """The changes that give `other` this model, if it has none, as an imported run may not."""
        has_model = other.model and (other.base_url or other.provider == TOUR_PROVIDER)
        return {} if has_model else self.model_dump(include={"provider", "base_url", "model"})

    def changed(self, **changes: Any) -> "Options":
        try:
            return Options.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            raise SettingsError(f"Bad option {problems_in(error)}.") from None
