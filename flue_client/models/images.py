"""Images for the model. One that the service refuses would break every later request."""

import base64
import re

from flue_client.core.errors import ConfigError
from flue_client.core.messages import ImageBlock

MAX_IMAGE_BYTES = 3_750_000  # 5 MB once encoded.
MAX_PNG_SIDE = 8000
SIGNATURE_BYTES = 12
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def image_type(data: bytes) -> str | None:
    """The media type, by the leading bytes, since a file's name may be wrong."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)


def image_block(data: bytes, name: str) -> ImageBlock:
    kind = image_type(data)
    if kind is None:
        raise ConfigError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
    # Screenshots of whole pages are small files, but very tall.
    sides = (data[16:20], data[20:24]) if kind == "image/png" else ()
    if len(data) > MAX_IMAGE_BYTES or any(int.from_bytes(side) > MAX_PNG_SIDE for side in sides):
        raise ConfigError(f"{name} is past 3.75 MB or 8,000 pixels a side; scale it down first.")
    encoded = base64.b64encode(data).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": encoded}}
