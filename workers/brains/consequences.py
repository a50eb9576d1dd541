"""What each kind of failure means for the turn and for its brain."""

from typing import NamedTuple

from schemas.brains import (
    BrainError,
    ContextOverflowError,
    PermanentError,
    QuotaError,
    RetryError,
    SafetyError,
    ServerError,
    SetupError,
    UnsupportedAttachmentError,
)


class CallTimeoutError(BrainError):
    pass


class BrainBugError(BrainError):
    pass


class EmptyReplyError(RetryError):
    pass


class OutputSpentError(PermanentError):
    pass


class DamagedDataError(BrainError):
    pass


class Consequence(NamedTuple):
    code: str
    cools: bool = False
    may_fall_back: bool = True


_CONSEQUENCES = {  # the first that fits
    EmptyReplyError: Consequence("brain_failed"),
    ServerError: Consequence("brain_failed", cools=True),
    RetryError: Consequence("brain_failed", cools=True),
    QuotaError: Consequence("quota_exhausted", cools=True),
    SetupError: Consequence("brain_misconfigured", cools=True),
    CallTimeoutError: Consequence("brain_timeout", cools=True),
    BrainBugError: Consequence("brain_failed"),
    ContextOverflowError: Consequence("context_overflow"),
    UnsupportedAttachmentError: Consequence("attachment_unsupported"),
    SafetyError: Consequence("safety_refusal", may_fall_back=False),
    DamagedDataError: Consequence("internal_error", may_fall_back=False),
    OutputSpentError: Consequence("brain_rejected"),
    PermanentError: Consequence("brain_rejected"),
    BrainError: Consequence("brain_rejected"),
}
KINDS = frozenset(_CONSEQUENCES)


def consequence_of(error: BrainError) -> Consequence:
    return next(consequence for kind, consequence in _CONSEQUENCES.items() if isinstance(error, kind))
