"""The console's files. They need no credential, and so hold no data."""

from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

FOLDER = Path(__file__).parents[2] / "console"
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # the browser itself refuses to read a string as HTML
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # after an upgrade, no old module may meet a new one
}

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True, slots=True)
class File:
    content: bytes
    media_type: str
    etag: str


@router.get("/")
def overview_page(request: Request) -> Response:
    return console_file(request, "overview/page.html")


@router.get("/talk")
def talk_page(request: Request) -> Response:
    return console_file(request, "talk/page.html")


@router.get("/console/{name:path}")
def console_file(request: Request, name: str) -> Response:
    if (file := _files().get(name)) is None:
        raise HTTPException(404)
    headers = HEADERS | {"ETag": file.etag}
    if file.etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(file.content, headers=headers, media_type=file.media_type)


@cache
def _files() -> dict[str, File]:
    """A caller's name is only ever a key of this table, never a path."""
    files = {}
    for path in FOLDER.rglob("*"):
        if media_type := MEDIA_TYPES.get(path.suffix):
            content = path.read_bytes()
            files[path.relative_to(FOLDER).as_posix()] = File(content, media_type, f'"{sha256(content).hexdigest()}"')
    return files
