"""Whether a failed request is sent again, and when."""

import random

from workbench.core.errors import ProviderError

_FIRST_SECONDS = 1.0
_LONGEST_SECONDS = 30.0


def retry_delay(error: ProviderError, failures: int, retries: int) -> float | None:
    """Seconds to wait after that many failures, or None to give up."""
    if not error.retryable or failures > retries:
        return None
    backoff = min(_FIRST_SECONDS * 2.0 ** min(failures - 1, 10), _LONGEST_SECONDS)
    return error.retry_after or backoff * random.uniform(0.8, 1.0)
