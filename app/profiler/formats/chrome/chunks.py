"""A trace's text in chunks of UTF-8, however the file is packed or encoded."""

from __future__ import annotations

import codecs
import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader

from .. import limits
from ..codec import Malformed

CHUNK = 256 * 1024  # what a chunk decodes to should stay in the processor's cache


def text_chunks(file: BufferedReader, progress: Callable[[float], None]) -> Iterator[bytes]:
    """The file as UTF-8 with no byte-order mark, unpacked if it is gzipped."""
    chunks = _unpacked_chunks(file, progress)
    first = next(chunks, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decoder = codecs.getincrementaldecoder("utf-16")(errors="replace")
        yield decoder.decode(first).encode()
        yield from (decoder.decode(chunk).encode() for chunk in chunks)
    else:
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from chunks


def _unpacked_chunks(file: BufferedReader, progress: Callable[[float], None]) -> Iterator[bytes]:
    size = os.fstat(file.fileno()).st_size  # 0 for a pipe
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    unpacked = 0
    while True:
        try:
            chunk = source.read(CHUNK)
        except EOFError:
            raise Malformed("its gzip data is cut short") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise Malformed(f"its gzip data is damaged ({error})") from None
        if not chunk:
            return
        unpacked += len(chunk)
        limits.check_size("its unpacked size", unpacked, limits.FILE_BYTES)
        if size:
            limits.check_packing(file.tell(), unpacked)
            progress(min(file.tell() / size, 1))
        yield chunk
