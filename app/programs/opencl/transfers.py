"""What each of PyOpenCL's transfers is, and how much it moves."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import pyopencl as cl

from ...engine.runtime.opencl.commands import Category


class Arguments(NamedTuple):
    """Of a call into PyOpenCL's extension module, which has no signatures to bind."""

    given: Sequence[Any]
    named: Mapping[str, Any]

    def get(self, position: int, name: str, default: object = None) -> Any:
        return self.given[position] if position < len(self.given) else self.named.get(name, default)


class Transfer(NamedTuple):
    category: Category
    name: str
    blocking_at: int | None = None  # the position of `is_blocking`
    bytes: Callable[[Arguments], int] = lambda _: 0  # 0: not known

    def of(self, arguments: Arguments) -> Transfer:
        """A copy of shared virtual memory may have plain host memory at one end."""
        if self is not _SHARED_COPY:
            return self
        ends = _is_shared(arguments.get(2, "dst")), _is_shared(arguments.get(3, "src"))
        return _SHARED_COPIES.get(ends, self)


def _is_shared(pointer: object) -> bool:
    """`SVM` wraps any array, so follow its bases to the memory's owner."""
    owner = pointer.mem if isinstance(pointer, cl.SVM) else pointer
    while owner is not None and not isinstance(owner, cl.SVMPointer):
        if type(owner).__name__ == "SVMPointerAsBuffer":
            return True
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner is not None


def _host_bytes(arguments: Arguments) -> int:
    array = arguments.get(2, "hostbuf")
    return int(array.nbytes if hasattr(array, "nbytes") else memoryview(array).nbytes)


def _region_bytes(arguments: Arguments) -> int:
    return int(prod(arguments.get(5, "region")))


def _copied_bytes(arguments: Arguments) -> int:
    count = int(arguments.get(3, "byte_count", -1))
    return count if count >= 0 else min(arguments.get(1, "src").size, arguments.get(2, "dst").size)


def _shared_bytes(arguments: Arguments) -> int:
    ends = arguments.get(2, "dst"), arguments.get(3, "src")
    sizes = [end.size for end in ends if end.size is not None]
    return int(arguments.get(5, "byte_count") or min(sizes, default=0))


_SHARED_COPY = Transfer("copy", "copy shared memory", 1, _shared_bytes)
_SHARED_COPIES = {
    (True, False): Transfer("copy in", "write shared memory", 1, _shared_bytes),
    (False, True): Transfer("copy out", "read shared memory", 1, _shared_bytes),
}
TRANSFERS = {
    "_enqueue_write_buffer": Transfer("copy in", "write buffer", 5, _host_bytes),
    "_enqueue_read_buffer": Transfer("copy out", "read buffer", 5, _host_bytes),
    "_enqueue_write_buffer_rect": Transfer("copy in", "write rectangle", 9, _region_bytes),
    "_enqueue_read_buffer_rect": Transfer("copy out", "read rectangle", 9, _region_bytes),
    "_enqueue_write_image": Transfer("copy in", "write image", 8),
    "_enqueue_read_image": Transfer("copy out", "read image", 8),
    "enqueue_map_buffer": Transfer("copy out", "map buffer", 9),
    "enqueue_map_image": Transfer("copy out", "map image", 10),
    "_enqueue_copy_buffer": Transfer("copy", "copy buffer", None, _copied_bytes),
    "_enqueue_copy_buffer_rect": Transfer("copy", "copy rectangle", None, _region_bytes),
    "_enqueue_copy_image": Transfer("copy", "copy image"),
    "_enqueue_copy_image_to_buffer": Transfer("copy", "copy image to buffer"),
    "_enqueue_copy_buffer_to_image": Transfer("copy", "copy buffer to image"),
    "_enqueue_fill_buffer": Transfer("copy", "fill buffer", None, lambda a: int(a.get(4, "size"))),
    "enqueue_fill_image": Transfer("copy", "fill image"),
    "enqueue_migrate_mem_objects": Transfer("copy", "migrate"),
    "_enqueue_svm_memcpy": _SHARED_COPY,
    "_enqueue_svm_memfill": Transfer("copy", "fill shared memory"),
    "_enqueue_svm_migrate_mem": Transfer("copy", "migrate"),
    "_enqueue_svm_map": Transfer("copy out", "map shared memory", 1),
    "_enqueue_svm_unmap": Transfer("copy in", "unmap shared memory"),
}
UNMAP = Transfer("copy in", "unmap")
