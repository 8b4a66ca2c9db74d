"""Defines Workbench's exceptions. Each message says what happened and what to try."""

from typing import Literal

from workbench.core.decided_by import DecidedBy

ProviderErrorKind = Literal[
    "auth",
    "model_not_found",
    "rate_limit",
    "quota",
    "overloaded",
    "context_overflow",
    "request_too_large",
    "bad_request",
    "bad_generation",
    "bad_response",
    "empty_reply",
    "blocked",
    "server",
    "network",
]


class WorkbenchError(Exception):
    kind: str = "internal"


class UsageError(WorkbenchError):
    """The user asked for something that cannot be done as asked."""


class SettingsError(UsageError):
    kind = "settings"


class InvalidOperationError(UsageError):
    kind = "invalid_operation"


class FolderGoneError(InvalidOperationError):
    def __init__(self, folder: str) -> None:
        super().__init__(f"{folder} does not exist any more; if it has moved, point the run to it again.")


class WorktreeGoneError(FolderGoneError):
    def __init__(self) -> None:
        InvalidOperationError.__init__(
            self, "This run's worktree is not there; resume the run to bring it back."
        )


class StalePlanError(InvalidOperationError):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} changed after the preview, so nothing was done. Please look again.")


class StoppedError(WorkbenchError):
    """The user has stopped an action such as a commit."""

    kind = "stopped"


class UnsavedWorkError(WorkbenchError):
    """Removing a worktree would destroy work, so the user has to confirm it."""

    kind = "unsaved_work"


class RunNotFoundError(UsageError):
    kind = "run_not_found"

    def __init__(self, run_id: str) -> None:
        super().__init__(f"There is no run {run_id!r}; `workbench runs list` shows the stored ones.")


class RunExistsError(UsageError):
    kind = "run_exists"

    def __init__(self, run_id: str) -> None:
        super().__init__(f"Run {run_id!r} is already stored; resume it or start a new one.")


class StorageError(WorkbenchError):
    kind = "storage"


class DamagedLogError(StorageError):
    def __init__(self, run_id: str) -> None:
        super().__init__(
            f"Run {run_id} has a damaged record; open it again to recover all that came before it."
        )


class DamagedBlobError(StorageError):
    """A blob is missing, or its bytes no longer match its name."""

    def __init__(self, name: str) -> None:
        super().__init__(f"The stored copy {name[:12]} is lost or damaged.")
        self.name = name


class NewerFormatError(StorageError):
    def __init__(self, what: str, version: int) -> None:
        super().__init__(f"{what} was written by a newer Workbench (format {version}); update to open it.")


class ToolError(WorkbenchError):
    """A call cannot be carried out. The model reads the message."""

    kind = "tool"


class AgentError(WorkbenchError):
    """An ACP agent has failed."""

    kind = "agent"


class HaltError(WorkbenchError):
    """A guard or a hook ends the exchange."""

    def __init__(self, message: str, decided_by: DecidedBy) -> None:
        super().__init__(message)
        self.decided_by = decided_by


class ProviderError(WorkbenchError):
    def __init__(
        self,
        kind: ProviderErrorKind,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        is_unexplained: bool = False,
    ) -> None:
        super().__init__(message)
        # Whether the server refused or failed for a reason that Workbench does not recognise.
        self.is_unexplained = is_unexplained
        self.kind = kind
        self.retryable = retryable
        self.retry_after = retry_after


class TokenLimitError(ProviderError):
    def __init__(
        self, message: str, context_window: int | None = None, *, counts_output_limit: bool = False
    ) -> None:
        super().__init__("context_overflow", message)
        # Whether the server added the request's output limit to its size.
        self.counts_output_limit = counts_output_limit
        # The size of the context, if the server named it.
        self.context_window = context_window


class ConnectionRefusedByServerError(ProviderError):
    """Nothing listens at the server's address. That is a mistake, unless the server has answered before."""

    def __init__(self, url: str) -> None:
        message = f"The connection to {url} was refused; start the server or correct the base URL."
        super().__init__("network", message)


def cause_of(error: BaseException) -> str:
    """Returns a short description of any exception, for use inside a message."""
    if isinstance(error, WorkbenchError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}".removesuffix(": ")
