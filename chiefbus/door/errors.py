"""The one shape of every error."""

from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from schemas.refusals import MAX_FAULTS, Refusal, RefusedError, fault, summary

RETRY_AFTER_SECONDS = {"lane_full": 5, "queue_full": 5, "too_many_reports": 60, "bus_unavailable": 1, "door_closing": 1}


class Fault(BaseModel):
    field: str
    problem: str


class Error(BaseModel):
    detail: str
    code: str
    errors: list[Fault] | None = None
    turn_id: str | None = None


def error_response(refusal: Refusal, *, retry_after: int | None = None, **extra: Any) -> Response:
    headers = {}
    if seconds := retry_after or RETRY_AFTER_SECONDS.get(refusal.code):
        headers["Retry-After"] = str(seconds)
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    body = to_json({"detail": refusal.detail, "code": refusal.code} | extra)
    return Response(body, refusal.status, headers, "application/json")


def invalid(found: list[dict[str, str]]) -> RefusedError:
    return RefusedError(Refusal(422, "invalid_request", f"The request is not valid: {summary(found)}"), errors=found)


def invalid_field(field: str, problem: str) -> RefusedError:
    return invalid([{"field": field, "problem": problem}])


async def on_invalid_parameter(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    raise invalid([fault(each | {"loc": each["loc"][1:]}) for each in error.errors()[:MAX_FAULTS]])


async def on_http_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    status = HTTPStatus(error.status_code)
    response = error_response(Refusal(status, status.name.lower(), status.phrase.lower()))
    response.headers.update(error.headers or {})
    return response
