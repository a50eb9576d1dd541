"""Pictures as cameras save them."""

from io import BytesIO

import pillow_heif
from PIL import ExifTags, Image

RED, BLUE = (255, 0, 0), (0, 0, 255)
PLACE = b"12 Larch Lane"


def scene(width, height):
    """Blue, with a red top left quarter, and a green one beside it."""
    image = Image.new("RGB", (width, height), BLUE)
    image.paste(RED, (0, 0, width // 2, height // 2))
    image.paste((0, 255, 0), (width // 2, 0, width, height // 2))
    return image


def corners(image):
    """The strongest colour of each quarter, row by row."""
    small = image.convert("RGB").resize((2, 2), Image.Resampling.BOX)
    return "".join("RGB"[pixel.index(max(pixel))] for pixel in (small.getpixel((x, y)) for y in (0, 1) for x in (0, 1)))


def exif(orientation=1):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (52.0, 1.0, 2.0), ExifTags.GPS.GPSMapDatum: PLACE.decode()}
    return tags.tobytes()


def saved(image, kind, **options):
    file = BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file, enc_params={"preset": "ultrafast"}, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


def opened(data):
    return Image.open(BytesIO(data))
