"""The errors that a proxy answers with, in place of the service."""

from flue_client.events import Events, Refused


class ProxyError(Exception):
    """A request that cannot be served."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def report(self, events: Events) -> None:
        """Tell the run of a refusal. Other errors are the command's to handle."""


class Forbidden(ProxyError):
    """A request that is not allowed, and what would allow it."""

    def __init__(self, request: object, reason: str, remedy: str) -> None:
        self.request, self.remedy = str(request)[:500], remedy
        super().__init__(403, f"flue refused {self.request}: {reason}. To allow it, {remedy}.")

    def report(self, events: Events) -> None:
        events.emit(Refused(self.request, self.remedy))
