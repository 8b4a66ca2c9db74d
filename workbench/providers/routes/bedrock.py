"""Claude on Amazon Bedrock, through its InvokeModel API."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from workbench.config.cloud_urls import is_cloud_host, place_of
from workbench.core.errors import ProviderError
from workbench.core.messages import Message
from workbench.providers.api_keys import remember_secrets
from workbench.providers.credentials import OutgoingRequest
from workbench.providers.protocols.anthropic import AnthropicEncoder
from workbench.providers.protocols.common import Json, bearer_header, encode_json
from workbench.providers.protocols.request_encoder import ModelInfo, TokenCountRequest
from workbench.providers.routes.cloud_credentials import CloudCredentials

# Anthropic's SDK sends a newer version by default, which Bedrock refuses for some models.
_ANTHROPIC_VERSION = "bedrock-2023-05-31"


class BedrockEncoder(AnthropicEncoder):
    @property
    def _model_url(self) -> str:
        return f"{self.options.base_url}/model/{quote(self.options.model, safe=':')}"

    @property
    def url(self) -> str:
        action = "invoke-with-response-stream" if self.streams else "invoke"
        return f"{self._model_url}/{action}"

    def headers(self, key: str) -> dict[str, str]:
        return bearer_header(key)

    def base_body(self, system_prompt: str, messages: Sequence[Message]) -> Json:
        body = super().base_body(system_prompt, messages)
        # The URL says both.
        del body["model"]
        del body["stream"]
        return {"anthropic_version": _ANTHROPIC_VERSION} | body

    def token_count_request(self, body: Json) -> TokenCountRequest:
        counted = {"input": {"invokeModel": {"body": base64.b64encode(encode_json(body)).decode()}}}
        return TokenCountRequest(f"{self._model_url}/count-tokens", counted, "inputTokens")

    def models_url(self, previous_page: Json | None) -> str | None:
        """Lists the inference profiles, since current models cannot be called by their bare ids."""
        root = self.options.base_url
        if is_cloud_host("bedrock", root):  # The list is on a neighbouring host.
            root = re.sub(r"//(?:.*\.)?bedrock-runtime", "//bedrock", root).replace(".vpce.", ".")
        url = f"{root}/inference-profiles?maxResults=1000"
        if previous_page is None:
            return url
        if token := previous_page.get("nextToken"):
            return f"{url}&nextToken={quote(token, safe='')}"
        return None

    def parse_models(self, page: Json) -> Iterator[ModelInfo]:
        for profile in page["inferenceProfileSummaries"]:
            if "anthropic." in profile["inferenceProfileId"]:
                yield ModelInfo(profile["inferenceProfileId"])


class AwsCredentials(CloudCredentials):
    """Signs requests with what botocore finds: variables, a profile, single sign-on or a role."""

    description = "your AWS credentials"
    advice = "sign in with `aws sso login` or `aws configure`, and check that you may use this model"
    logger_name = "botocore"
    secret_variables = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

    def __init__(self, base_url: str, profile_name: str) -> None:
        super().__init__()
        self._region = place_of(base_url).region
        self._profile_name = profile_name

    def load(self) -> None:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        session = Session(profile=self._profile_name or None)
        # A gateway's address does not name the region, but the signature has to.
        self._region = self._region or os.environ.get("AWS_REGION") or session.get_config_variable("region")
        if not self._region:
            raise ProviderError("auth", "The base URL names no AWS region; set AWS_REGION.")
        # A role is assumed in the model's region, unless the user has chosen one for that.
        if not session.get_config_variable("region"):
            session.set_config_variable("region", self._region)
        self._credentials = session.get_credentials()
        if self._credentials is None:
            raise NoCredentialsError

    def sign(self, request: OutgoingRequest) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        credentials = self._credentials.get_frozen_credentials()
        remember_secrets(credentials.secret_key, credentials.token or "")
        signed = AWSRequest(request.method, request.url, dict(request.headers), request.body)
        SigV4Auth(credentials, "bedrock", self._region).add_auth(signed)
        return {name.lower(): value for name, value in signed.headers.items()}

    def is_temporary(self, error: Exception) -> bool:
        from botocore import exceptions

        return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
