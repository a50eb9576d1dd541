"""What the bus stores, and the views of it that callers get."""

from typing import Literal

from pydantic import BaseModel

from schemas.refusals import Refusal

TurnState = Literal["queued", "admitted", "running", "done", "refused", "failed", "cancelled", "expired"]


class Usage(BaseModel):
    input_tokens: int | None = None
    output_tokens: int | None = None


class Row(BaseModel):
    """A stored message. Fields that do not apply are left out."""

    id: str
    role: Literal["user", "assistant", "report", "doorway"]
    text: str
    created_at: str
    parent_id: str | None = None
    turn_id: str | None = None
    source: str | None = None
    external_request_id: str | None = None
    attachments: list[str] | None = None
    brain: str | None = None
    model: str | None = None
    usage: Usage | None = None
    emotion: str | None = None
    pippa_avatar_preset: str | None = None
    status: Literal["complete", "truncated", "cancelled", "ok", "failed"] | None = None
    room_message_id: str | None = None
    key: str | None = None
    conversation_id: str | None = None


class Conversation(BaseModel):
    id: str
    owner_user_id: str
    soul_id: str
    client_id: str | None = None
    origin_surface: str | None = None
    title: str | None = None
    private: bool = False
    screen_safe: bool = False
    created_at: str | None = None
    updated_at: str | None = None


class Problem(BaseModel):
    code: str
    detail: str


class TurnView(BaseModel):
    turn_id: str
    state: TurnState
    conversation_id: str | None
    brain: str
    message: Row | None = None
    error: Problem | None = None
    status: int | None = None  # of a refusal, as the door would have answered


class TurnRecord(BaseModel):
    """A turn as the bus tracks it. It holds none of the turn's words."""

    id: str
    state: TurnState
    sender: str
    brain: str
    queued_at: int
    viewer: str | None = None
    conversation: str | None = None
    automated: bool = False
    error: Problem | None = None
    status: int | None = None
    last_event: int = 0

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "admitted", "running")

    @property
    def refusal(self) -> Refusal | None:
        return Refusal(self.status, self.error.code, self.error.detail) if self.status and self.error else None

    def view(self, message: Row | None = None) -> TurnView:
        outcome = {"message": message, "error": self.error, "status": self.status}
        return TurnView.model_validate(
            {"turn_id": self.id, "state": self.state, "conversation_id": self.conversation, "brain": self.brain}
            | {name: value for name, value in outcome.items() if value}
        )


class Upload(BaseModel):
    id: str
    owner: str
    name: str
    media_type: str
    size: int
    conversations: dict[str, bool] = {}  # those whose turns attached it, and whether a row there uses it


class DeadLetter(BaseModel):
    """A failed turn, or an inbox entry that did not validate. The turn's words are kept apart from this."""

    id: str
    code: str
    detail: str
    created_at: str
    brain: str | None = None
    conversation_id: str | None = None
    retryable: bool = False


class Credential(BaseModel):
    """What a token or a session stands for."""

    person: str
    name: str | None = None
    automated: bool = False
    metrics: bool = False
    created_at: str | None = None
