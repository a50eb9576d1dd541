"""The faces that go with a reply's emotion."""

from importlib.resources import files

from fastapi import APIRouter, Response

from chiefbus.door.access import TheBus
from chiefbus.door.media import INERT_HEADERS
from workers.brains.faces import IMAGE_TYPES, NEUTRAL, faces_of

router = APIRouter(tags=["uploads"])


@router.get("/api/avatars/{preset}/{emotion}", response_class=Response)
def get_avatar(preset: str, emotion: str, bus: TheBus) -> Response:
    """That image of the set, else the set's neutral one, else a built-in face."""
    faces = faces_of(bus.settings.data_dir, preset)
    headers = INERT_HEADERS | {"Cache-Control": "private, max-age=300"}
    if image := faces.get(emotion.lower()) or faces.get(NEUTRAL):
        return Response(image.read_bytes(), headers=headers, media_type=IMAGE_TYPES[image.suffix.lower()])
    return Response((files("chiefbus.door") / "face.svg").read_bytes(), headers=headers, media_type="image/svg+xml")
