"""Which files may be uploaded, and how any file is served so that a browser never runs it."""

import mimetypes
import re
from pathlib import PureWindowsPath

from schemas.refusals import Refusal, RefusedError
from schemas.requests import first_line

INERT_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",
}

# Providers check the bytes against the type, and phones mislabel photos, so the bytes win.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "image/heic": re.compile(rb"....ftyphei[cx]", re.DOTALL),
    "image/heif": re.compile(rb"....ftypmif1", re.DOTALL),
    "application/pdf": re.compile(rb"%PDF-"),
}
_TEXT_BY_ANOTHER_NAME = {"application/json", "application/xml", "application/yaml", "application/toml"}
_TYPE = re.compile(r"[\w.+-]{1,40}/[\w.+-]{1,80}", re.ASCII)
_UNKNOWN = "application/octet-stream"


def plain_name(filename: str | None) -> str:
    """The last part of a name. It labels the upload and never becomes a path."""
    return first_line(PureWindowsPath(filename or "").name, 120) or "file"


def media_type_of(data: bytes, declared: str | None, name: str) -> str:
    if found := next((media_type for media_type, start in _SIGNATURES.items() if start.match(data)), None):
        return found
    media_type = (declared or "").partition(";")[0].strip().lower()
    if media_type == _UNKNOWN or not _TYPE.fullmatch(media_type):
        media_type = "text/markdown" if name.lower().endswith(".md") else mimetypes.guess_type(name)[0] or _UNKNOWN
    if media_type in _SIGNATURES:
        return media_type
    if not (media_type.startswith("text/") or media_type in _TEXT_BY_ANOTHER_NAME):
        raise _unsupported(f"{media_type} cannot be attached: send PNG, JPEG, GIF, WebP, HEIC, PDF or text")
    try:
        data.decode()
    except UnicodeDecodeError:
        raise _unsupported(f"This {media_type} file is not UTF-8: save it as UTF-8") from None
    return media_type if media_type.startswith("text/") else "text/plain"


def _unsupported(detail: str) -> RefusedError:
    return RefusedError(Refusal(415, "unsupported_media_type", detail))
