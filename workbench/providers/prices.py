"""What a reply cost, by the published prices that `genai-prices` ships. Nothing is fetched."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from workbench.core.messages import Usage
from workbench.core.options import Options


class Prices(NamedTuple):
    cost: Callable[[Usage], float | None]
    context_window: int | None


def prices_for(options: Options) -> Prices:
    """Loading the prices takes a quarter of a second, so call this from a thread."""
    import genai_prices

    def price(usage: Usage, url: str | None) -> "genai_prices.types.PriceCalculation":
        return genai_prices.calc_price(genai_prices.Usage(**dict(usage)), options.model, provider_api_url=url)

    def cost(usage: Usage, url: str | None) -> float | None:
        try:
            return float(price(usage, url).total_price) if usage.input_tokens or usage.output_tokens else None
        except (LookupError, ValueError):  # Such as counts that do not add up.
            return None

    for url in (options.base_url, None):
        try:
            known = price(Usage(), url).model
        except LookupError:
            continue
        # On an unknown server only the vendor's own name counts: `deepseek-r1:8b` at home is not DeepSeek's.
        if url or re.fullmatch(rf"{re.escape(known.id)}(-[\d-]{{8,10}}|-latest)?", options.model):
            return Prices(partial(cost, url=url), known.context_window)
    return Prices(lambda usage: None, None)
