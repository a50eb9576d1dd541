"""A scheduled job as the bus tracks it, and as operators see it. Its record holds no words of a turn or a report."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from schemas.names import new_id


class JobOutcome(BaseModel):
    """How a whole run ended, its turn included."""

    run_id: str = Field(description="Also the key of its report, and the id of its turn. After a retry, the retry's.")
    at: datetime
    status: Literal["ok", "failed"]
    code: str | None = Field(None, description="The cause of a failure, such as `command_failed`.")
    conversation_id: str | None = Field(None, description="Where the full text is.")


class JobStatus(BaseModel):
    name: str
    cron: str
    timezone: str
    next_run: datetime
    running: bool = Field(description="From the start of a run until its turn has ended.")
    last_outcome: JobOutcome | None = None
    last_success: datetime | None = None
    reason: str | None = Field(None, description="Why the last run failed. Only for a viewer who may read the room.")


class Run(BaseModel):
    """It is `offered` to the workers, one of them holds it for its `command`, and then it waits for its `turn`."""

    id: str = Field(default_factory=new_id)
    stage: Literal["offered", "command", "turn"] = "offered"
    attempt: str = Field(default_factory=new_id)  # the fence: each offer has its own
    lease_ends: datetime
    interruptions: int = 0


class JobRecord(BaseModel):
    schedule: str = ""  # the cron and time zone that `through` was counted in
    through: datetime  # every slot up to here has been run, reported or passed over
    run: Run | None = None
    last_outcome: JobOutcome | None = None
    last_success: datetime | None = None

    def but(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def with_run(self, **fields: object) -> Self:
        assert self.run
        return self.but(run=self.run.model_copy(update=fields))

    def ended(self, outcome: JobOutcome) -> Self:
        success = outcome.at if outcome.status == "ok" else self.last_success
        return self.but(run=None, last_outcome=outcome, last_success=success)
