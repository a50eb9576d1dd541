"""Files, to and from the door."""

import asyncio
from email.message import Message
from os import PathLike
from pathlib import Path

from chiefbus_client._door import Door, api
from chiefbus_client._models import File, Upload

FileSource = File | PathLike[str] | str


async def upload(door: Door, file: FileSource) -> Upload:
    if not isinstance(file, File):
        path = Path(file)
        file = File(path.name, await asyncio.to_thread(path.read_bytes))
    # A blank name would make the part a plain field.
    part = (file.name or "file", file.data, file.media_type or "application/octet-stream")
    return await door.ask(Upload, "POST", api("uploads"), files={"file": part})


async def download(door: Door, *parts: str) -> File:
    response = await door.request("GET", api(*parts))
    headers = Message()
    for name in ("content-type", "content-disposition"):
        headers[name] = response.headers.get(name, "")
    return File(headers.get_filename() or parts[-1], response.content, headers.get_content_type())
