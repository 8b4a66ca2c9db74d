"""Claude and Gemini on Google's Vertex AI. The base URL ends in `/projects/PROJECT/locations/REGION`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from workbench.core.messages import Message
from workbench.providers.api_keys import remember_secrets
from workbench.providers.credentials import OutgoingRequest
from workbench.providers.protocols.anthropic import AnthropicEncoder
from workbench.providers.protocols.common import Json, bearer_header, pick_fields
from workbench.providers.protocols.gemini import GeminiEncoder
from workbench.providers.protocols.request_encoder import ModelInfo, TokenCountRequest
from workbench.providers.routes.cloud_credentials import CloudCredentials

_ANTHROPIC_VERSION = "vertex-2023-10-16"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class VertexClaudeEncoder(AnthropicEncoder):
    @property
    def _models_root(self) -> str:
        return f"{self.options.base_url}/publishers/anthropic/models"

    @property
    def url(self) -> str:
        action = "streamRawPredict" if self.streams else "rawPredict"
        return f"{self._models_root}/{quote(self.options.model, safe='@')}:{action}"

    def headers(self, key: str) -> dict[str, str]:
        headers = super().headers("")
        del headers["anthropic-version"]  # The body has it.
        return headers | bearer_header(key)

    def base_body(self, system_prompt: str, messages: Sequence[Message]) -> Json:
        body = super().base_body(system_prompt, messages)
        del body["model"]  # The URL has it.
        return {"anthropic_version": _ANTHROPIC_VERSION} | body

    def token_count_request(self, body: Json) -> TokenCountRequest:
        request = super().token_count_request(body | {"model": self.options.model})
        return request._replace(
            url=f"{self._models_root}/count-tokens:rawPredict",
            body={"anthropic_version": _ANTHROPIC_VERSION} | request.body,
        )

    def models_url(self, previous_page: Json | None) -> str | None:
        return _models_url(self.options.base_url, "anthropic", previous_page)

    def parse_models(self, page: Json) -> Iterator[ModelInfo]:
        return _parse_models(page, "claude")


class VertexGeminiEncoder(GeminiEncoder):
    @property
    def _api_root(self) -> str:
        return f"{self.options.base_url}/publishers/google"

    def headers(self, key: str) -> dict[str, str]:
        return bearer_header(key)

    def token_count_request(self, body: Json) -> TokenCountRequest:
        counted = pick_fields(body, "contents", "systemInstruction", "tools")
        return super().token_count_request(body)._replace(body=counted)

    def models_url(self, previous_page: Json | None) -> str | None:
        return _models_url(self.options.base_url, "google", previous_page)

    def parse_models(self, page: Json) -> Iterator[ModelInfo]:
        return _parse_models(page, "gemini")


def _models_url(base_url: str, publisher: str, previous_page: Json | None) -> str | None:
    """Returns the next page of a publisher's catalogue, which belongs to no project and is in beta only."""
    root = re.sub(r"(/v1\w*)?/projects/.*", "", base_url)
    url = f"{root}/v1beta1/publishers/{publisher}/models"
    if previous_page is None:
        return url
    if token := previous_page.get("nextPageToken"):
        return f"{url}?pageToken={quote(token, safe='')}"
    return None


def _parse_models(page: Json, family: str) -> Iterator[ModelInfo]:
    for model in page.get("publisherModels") or ():
        name = model["name"].rpartition("/")[2]
        if re.fullmatch(r"\d{8}", model.get("versionId", "")):  # A dated model is called with its date.
            name += f"@{model['versionId']}"
        if name.startswith(family):
            yield ModelInfo(name)


class GoogleCredentials(CloudCredentials):
    """Uses the Application Default Credentials: a key file, gcloud's sign-in, or the machine's account."""

    description = "your Google Cloud credentials"
    advice = "sign in with `gcloud auth application-default login`, and check that you may use this project"
    logger_name = "google.auth"

    def load(self) -> None:
        import google.auth
        from google.auth.transport.requests import Request

        self._transport = Request()
        self._credentials: Any = google.auth.default(scopes=[_SCOPE])[0]

    def sign(self, request: OutgoingRequest) -> dict[str, str]:
        credentials = self._credentials
        if not credentials.valid:
            credentials.refresh(self._transport)
        remember_secrets(credentials.token)
        headers = bearer_header(credentials.token)
        if credentials.quota_project_id:
            headers["x-goog-user-project"] = credentials.quota_project_id
        return headers

    def is_temporary(self, error: Exception) -> bool:
        from google.auth.exceptions import TransportError

        return isinstance(error, TransportError) or getattr(error, "retryable", False)
