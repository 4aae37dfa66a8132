import subprocess
import sys

# Leaves only single free pages, 4 GiB apart, before the open space below them.
SCATTERED = """
import ctypes, mmap
from lanescope.engine.runtime import jit
from lanescope.engine.runtime.isa import host_isa

text = "define float @scale(float %x) {\\n  %y = fmul float %x, 1.5\\n  ret float %y\\n}"
object_code, _ = jit.compile_object(text, host_isa())
first = jit.link_alone(object_code, ["scale"], {})

libc, word, page, far = ctypes.CDLL(None), ctypes.c_long, mmap.PAGESIZE, 4 << 30
libc.mmap.restype = word
def reserve(size):
    return libc.mmap(None, word(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, word(0))
space = reserve(8 * far)
assert space > 0
while reserve(page) > space:
    pass
for hole in range(1, 8):
    libc.munmap(word(space + hole * far), word(page))

library = jit.link_alone(object_code, ["scale"], {})
print(ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(library["scale"])(2))
"""


def test_code_reaches_its_constants_in_a_fragmented_address_space():
    done = subprocess.run([sys.executable, "-c", SCATTERED], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3.0\n", "")
