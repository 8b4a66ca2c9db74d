"""Keeps the connection to a model for as long as the options that it was made with hold."""

import asyncio
from dataclasses import dataclass, field

from workbench.agent.services import Services
from workbench.core.options import Options
from workbench.core.provider import Provider
from workbench.providers.prices import Prices, prices_for
from workbench.providers.registry import connect_provider


@dataclass
class ModelConnection:
    options: Options
    provider: Provider
    has_asked_for_context_window: bool = False
    has_encoded_history: bool = False
    # This is what the server has said.
    context_window: int | None = None
    # The blobs of attachments that turned out to be lost, and are left out of requests.
    lost_media: set[str] = field(default_factory=set)
    _prices: asyncio.Future[Prices] | None = None

    def load_prices(self) -> asyncio.Future[Prices]:
        """Starts looking up the prices, once. It is slow the first time, so it is left until a request."""
        if self._prices is None:
            self._prices = asyncio.get_running_loop().run_in_executor(None, prices_for, self.options)
        return self._prices

    @property
    def known_context_window(self) -> int | None:
        """The smallest of the user's setting, the server's own figure, and what an overflow has shown."""
        sizes = (self.options.context_window, self.context_window, self.provider.overflow_window)
        return min((size for size in sizes if size), default=None)


class ModelConnector:
    """Each conversation needs its own, since a provider remembers the messages that it has encoded."""

    def __init__(self, services: Services, run_id: str) -> None:
        self._services = services
        self._run_id = run_id
        self._connection: ModelConnection | None = None

    async def connect(self, options: Options) -> ModelConnection:
        if self._connection is None or self._connection.options != options:
            self._connection = ModelConnection(options, await self.create_provider(options))
        return self._connection

    def disconnect(self) -> None:
        """Makes the next request look up the key again, since no option shows that a key has changed."""
        self._connection = None

    async def create_provider(self, options: Options) -> Provider:
        services = self._services
        return await asyncio.to_thread(connect_provider, options, services.home, services.http, self._run_id)
