import struct
import zlib

import numpy as np


def write_deep_png(path, planes, exif=None):
    """A PNG of 16-bit samples, which Pillow cannot write. Each row is stored as its difference."""

    def chunk(kind, body):
        check = struct.pack(">I", zlib.crc32(kind + body))
        return struct.pack(">I", len(body)) + kind + body + check

    channels, height, width = planes.shape
    rows = np.moveaxis(planes, 0, 2).astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    filtered = b"".join(b"\2" + bytes(row) for row in np.diff(rows, axis=0, prepend=np.uint8(0)))
    colour = {2: 4, 3: 2, 4: 6}[channels]
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, colour, 0, 0, 0))
        + (chunk(b"eXIf", exif.tobytes()[6:]) if exif else b"")
        + chunk(b"IDAT", zlib.compress(filtered))
        + chunk(b"IEND", b"")
    )
