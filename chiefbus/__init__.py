"""The plug-in API for brains. Every other module of this distribution is internal."""

from schemas.brains import (
    Attachment,
    Brain,
    BrainConfig,
    BrainError,
    BrainEvent,
    ContextOverflowError,
    Finish,
    Message,
    PermanentError,
    Prompt,
    QuotaError,
    Reasoning,
    RetryError,
    SafetyError,
    SetupError,
    Text,
)

__all__ = [
    "Attachment",
    "Brain",
    "BrainConfig",
    "BrainError",
    "BrainEvent",
    "ContextOverflowError",
    "Finish",
    "Message",
    "PermanentError",
    "Prompt",
    "QuotaError",
    "Reasoning",
    "RetryError",
    "SafetyError",
    "SetupError",
    "Text",
]
