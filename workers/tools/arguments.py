"""What a model wrote as a call's arguments, checked against its tool's schema."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from schemas.requests import not_too_deep

COMPLAINT_CHARACTERS = 500


def parse_arguments(written: object) -> dict[str, Any] | None:
    """None unless it is a JSON object that can be stored and shown exactly as it would be run."""
    try:
        text = json.dumps(dict(written)) if isinstance(written, Mapping) else str(written).strip() or "{}"
        arguments = from_json(text)
        json.dumps(arguments, allow_nan=False)
        return not_too_deep(arguments) if isinstance(arguments, dict) else None
    except (ValueError, TypeError, RecursionError):
        return None


def complaint_about(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> str | None:
    """For the model alone, since it may quote the arguments."""
    from workers.tools.schema_check import first_fault

    try:
        error = first_fault(arguments, schema)
    except Exception:  # a schema is a stranger's, and may break the library in any way
        return "Not run: the tool's own schema cannot be used."
    return f"Not run: {error.json_path}: {error.message}"[:COMPLAINT_CHARACTERS] if error else None
