"""OpenAI's models on Azure. The model's name is that of a deployment.

Azure's v1 API has OpenAI's own paths. With an `api_version`, the older, dated API is used instead.
"""

import re
from urllib.parse import quote

from workbench.core.options import Options
from workbench.providers.api_keys import remember_secrets
from workbench.providers.credentials import OutgoingRequest
from workbench.providers.protocols.common import Json, bearer_header
from workbench.providers.protocols.openai_chat import OpenAIChatEncoder
from workbench.providers.protocols.openai_responses import OpenAIResponsesEncoder
from workbench.providers.protocols.request_encoder import RequestEncoder, TokenCountRequest
from workbench.providers.routes.cloud_credentials import CloudCredentials

_SCOPE = "https://cognitiveservices.azure.com/.default"
# An Entra ID token is a JSON Web Token. An API key has no dots.
_TOKEN = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]*")


def _url(options: Options, path: str) -> str:
    # The portal shows a resource's address with or without these parts.
    endpoint = re.sub(r"/openai(/v1)?$", "", options.base_url)
    if options.api_version:
        return f"{endpoint}/openai/{path}?api-version={quote(options.api_version, safe='')}"
    return f"{endpoint}/openai/v1/{path}"


class _AzureEncoder(RequestEncoder):
    """Holds what OpenAI's two protocols have in common on Azure."""

    def headers(self, key: str) -> dict[str, str]:
        if not key or _TOKEN.fullmatch(key):
            return super().headers(key)
        return {"api-key": key}

    def models_url(self, previous_page: Json | None) -> str | None:
        if previous_page is not None:
            return None
        return _url(self.options, "models")


class AzureChatEncoder(_AzureEncoder, OpenAIChatEncoder):
    @property
    def url(self) -> str:
        if self.options.api_version:
            return _url(self.options, f"deployments/{quote(self.options.model, safe='')}/chat/completions")
        return _url(self.options, "chat/completions")


class AzureResponsesEncoder(_AzureEncoder, OpenAIResponsesEncoder):
    @property
    def url(self) -> str:
        return _url(self.options, "responses")

    def token_count_request(self, body: Json) -> TokenCountRequest:
        request = OpenAIResponsesEncoder.token_count_request(self, body)
        return request._replace(url=_url(self.options, "responses/input_tokens"))


class AzureCredentials(CloudCredentials):
    """Gets Entra ID tokens for a service principal, a managed identity or the Azure CLI's user."""

    description = "your Azure credentials"
    advice = "sign in with `az login` or set the resource's key, and check that you may use this resource"
    logger_name = "azure"
    secret_variables = ("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD")

    def load(self) -> None:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        # The function keeps its token until shortly before that expires.
        self._get_token = get_bearer_token_provider(DefaultAzureCredential(), _SCOPE)

    def sign(self, request: OutgoingRequest) -> dict[str, str]:
        token = self._get_token()
        remember_secrets(token)
        return bearer_header(token)

    def is_temporary(self, error: Exception) -> bool:
        from azure.core.exceptions import ServiceRequestError, ServiceResponseError

        return isinstance(error, ServiceRequestError | ServiceResponseError)
