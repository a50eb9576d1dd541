"""What the vendors ask of a request's images, by their own documents and not by the presets."""

import re
from base64 import b64encode
from io import BytesIO
from typing import NamedTuple

from PIL import Image

from tests.support.vendors.vendor import Call, encode, require

MB = 1_000_000


class Rules(NamedTuple):
    formats: str
    image_bytes: int  # in base64
    request_bytes: int
    images: int


RULES = {
    "claude": Rules("JPEG PNG GIF WEBP", 5 * MB, 32 * MB, 100),
    "codex": Rules("JPEG PNG GIF WEBP", 20 * MB, 50 * MB, 500),
    "gemini": Rules("JPEG PNG WEBP HEIF", 7 * MB, 20 * MB, 3_000),
    "ollama": Rules("JPEG PNG WEBP", 100 * MB, 100 * MB, 1_000),
}


def be_strict_about_images(provider) -> None:
    """Makes the provider decode every image, and answer 400 where its vendor would."""
    read = provider.vendor.read

    def read_strictly(call: Call) -> None:
        read(call)
        _check(provider.name, call)

    provider.vendor.read = read_strictly


def _check(name: str, call: Call) -> None:
    rules, body = RULES[name], encode(call.body)
    files = [file for file in call.files if not file.startswith(b"%PDF-")]
    require(len(body) <= rules.request_bytes, "request too large")
    require(len(files) <= rules.images, "too many images")
    labels = [label.decode().upper() for label in re.findall(rb'"(?:data:)?image/(\w+)', body)]
    for file, label in zip(files, labels or [None] * len(files), strict=True):
        require(len(b64encode(file)) <= rules.image_bytes, "image too large")
        try:
            image = Image.open(BytesIO(file))
            image.draft(None, (1, 1))
            image.load()
        except OSError:
            require(False, "could not process image")
        require(image.format in rules.formats.split() and label in (None, image.format), "wrong image type")
        if name == "claude":
            require(max(Image.open(BytesIO(file)).size) <= (2_000 if len(files) > 20 else 8_000), "too many pixels")
