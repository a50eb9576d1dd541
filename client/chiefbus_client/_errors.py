"""What the client raises."""

from collections.abc import Mapping


class ChiefbusError(Exception):
    """The root of all that the client raises, but for a `ValueError` or `TypeError` over a wrong argument.

    ChiefbusError
    ├── UnreachableError          no door answered; a turn may be running all the same
    ├── TurnFailedError           the turn was admitted, and its stream ended with no reply
    └── RefusedError              the door said no, with a status, a code and a sentence
        ├── NotAllowedError       401, 403: not with this credential, for this viewer, or in Quiet Mode
        ├── NotFoundError         404: it is missing, or this viewer cannot see it
        ├── ConflictError         409: it cannot enter the room, or an unseen conversation holds the client id
        ├── InvalidRequestError   413, 415, 422: the request must change
        └── UnavailableError      429, 503: the same request may pass later
    """

    external_request_id: str | None = None
    """Set by `ask` and `stream`. With it, the turn can be found or safely sent again."""


class UnreachableError(ChiefbusError):
    def __init__(self, url: str, reason: str, advice: str | None = None) -> None:
        super().__init__(url, reason)
        self.url = url
        self.reason = reason
        self._advice = advice or "Start one with `chiefbus up`, or give its address as `url` or in CHIEFBUS_URL."

    def __str__(self) -> str:
        return f"No chiefbus door answers at {self.url} ({self.reason}). {self._advice}"


class TurnFailedError(ChiefbusError):
    def __init__(self, code: str, detail: str, turn_id: str | None = None) -> None:
        super().__init__(code, detail, turn_id)
        self.code = code
        self.detail = detail
        self.turn_id = turn_id

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class RefusedError(ChiefbusError):
    """`errors` maps each field that did not validate to its problem. `retry_after` is in seconds."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        errors: Mapping[str, str] | None = None,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.errors = errors or {}
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"


class NotAllowedError(RefusedError):
    pass


class NotFoundError(RefusedError):
    pass


class ConflictError(RefusedError):
    pass


class InvalidRequestError(RefusedError):
    pass


class UnavailableError(RefusedError):
    pass


REFUSALS: Mapping[int, type[RefusedError]] = {
    401: NotAllowedError,
    403: NotAllowedError,
    404: NotFoundError,
    409: ConflictError,
    413: InvalidRequestError,
    415: InvalidRequestError,
    422: InvalidRequestError,
    429: UnavailableError,
    503: UnavailableError,
}
