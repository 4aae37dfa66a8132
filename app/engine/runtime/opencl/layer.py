"""The OpenCL layer in resources/opencl, which watches another process's calls."""

from __future__ import annotations

import ctypes
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ....base.compilers import find_compiler
from ....base.errors import LanescopeError
from ....base.processes import call_in_child
from .. import disk_cache

INSTALL = "sudo apt install gcc ocl-icd-opencl-dev"
LOADER_NEEDED = (
    "Layers need ocl-icd 2.3 or a Khronos loader of 2021 or later. See that no older"
    " libOpenCL.so.1, such as CUDA's, is found first."
)
_LOADER = "libOpenCL.so.1"
# The loader may unload a layer before the layer's exit handler runs.
_FLAGS = ("-std=gnu11", "-O2", "-w", "-fPIC", "-shared", "-pthread", "-Wl,-z,nodelete")


class Layer(NamedTuple):
    folder: Path

    @property
    def variables(self) -> dict[str, str]:
        """For the process to be watched. The user's own layers stay."""
        layers = filter(None, [os.environ.get("OPENCL_LAYERS"), str(self.folder / "layer.so")])
        found = {
            "OPENCL_LAYERS": os.pathsep.join(layers),
            "LANESCOPE_OPENCL_LOGS": str(self.folder),
        }
        if (self.folder / _LOADER).exists():
            folders = filter(None, [str(self.folder), os.environ.get("LD_LIBRARY_PATH")])
            found["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
        return found

    @property
    def gate(self) -> Path:
        """If there is a pipe here, a process waits before its first launch for that to close."""
        return self.folder / "gate"

    def logs(self) -> list[Path]:
        """One for each process that has loaded it."""
        return sorted(self.folder.glob("*.log"))


@contextmanager
def opencl_layer(progress: Callable[[str, float | None], object]) -> Iterator[Layer]:
    """It is built on first use. Its logs last as long as the block."""
    source = Path(str(files("lanescope.resources"))) / "opencl"
    texts = [path.read_text("utf-8") for path in sorted(source.glob("*.[ch]"))]
    key = disk_cache.key_of(platform.machine(), *platform.libc_ver(), *_FLAGS, *texts)
    with tempfile.TemporaryDirectory(prefix="lanescope-opencl-") as folder:
        library = Path(folder, "layer.so")
        if stored := disk_cache.fetch(key):
            library.write_bytes(stored)
        else:
            progress("Compiling the OpenCL layer, which is done once", None)
            _compile(source / "layer.c", library)
            disk_cache.store(key, library.read_bytes())
        if spare := _spare_loader():
            Path(folder, _LOADER).symlink_to(spare)
        yield Layer(Path(folder))


def check_layer() -> None:
    """Raises an error that says what is missing."""
    with opencl_layer(lambda *_: None) as layer:
        call_in_child(_start_loader, name="the OpenCL loader", timeout=60, env=layer.variables)
        if not layer.logs():
            remedy = f"It loads layers only if it has found a driver. {LOADER_NEEDED}"
            raise LanescopeError("the OpenCL loader does not load the layer", remedy=remedy)


def _spare_loader() -> Path | None:
    """That of PyOpenCL's wheel, where the system's takes no layers, as CUDA's does not."""
    with suppress(OSError):
        found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
        ctypes.CDLL(None).dladdr(ctypes.CDLL(_LOADER).clGetPlatformIDs, found)
        if b"OPENCL_LAYERS" in Path(os.fsdecode(found[0] or b"")).read_bytes():
            return None
    spec = find_spec("pyopencl")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    return next(folder.glob(".libs/libOpenCL*"), None) if folder else None


def _start_loader() -> None:
    try:
        loader = ctypes.CDLL(_LOADER)
    except OSError:
        raise LanescopeError("the system has no OpenCL loader", remedy=f"Run: {INSTALL}") from None
    loader.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))


def _compile(source: Path, library: Path) -> None:
    try:
        status, output = find_compiler("C").run([*_FLAGS, source, "-o", library, "-ldl"])
    except LanescopeError as error:
        status, output = 1, error.cause
    if status:
        first = next((line for line in output.splitlines() if "error: " in line), output)
        raise LanescopeError(
            f"the OpenCL layer cannot be built: {first.rpartition('error: ')[2].strip()}",
            remedy=f"It needs Linux, a C compiler and the OpenCL 3.0 headers: `{INSTALL}`.",
        )
