"""What the shim in resources/cpp says. Each message is one line of JSON, written as arrays.

Everything goes by Halide's own names. A `site` is a number from `NewSites`, or -1.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import msgspec

from ...engine.ir.pipeline import Dim


class HalideType(NamedTuple):
    code: int  # halide_type_code_t
    bits: int
    lanes: int


class IRNode(NamedTuple):
    """Expressions are lists of these, and refer to them by place. Operands come first."""

    kind: str
    type: HalideType
    site: int
    args: list[int]
    name: str  # or a constant, in decimal; for a float, the bits of a double
    element: int  # of a Func's Tuple


class StageBody(NamedTuple):
    nodes: list[IRNode]
    args: list[int]
    values: list[int]
    rvars: list[tuple[str, int, int]]  # name, min and extent
    predicate: int | None


class StageDump(NamedTuple):
    step: int  # its place among the program's definitions and directives; -1 if that is unknown
    site: int
    body: StageBody  # as it was before any directive rewrote it
    loops: list[tuple[str, int]]  # after all directives, innermost first: a dotted name, a ForType


class _Tagged(msgspec.Struct, array_like=True, tag=True):
    pass


class FuncValue(_Tagged):
    func: str


class StageValue(_Tagged):
    func: str
    stage: int
    branch: tuple[int, ...]  # the specializations that lead to it


class LoopValue(_Tagged):
    name: str
    is_rvar: bool


class ExprValue(_Tagged):
    node: int | None


class BufferValue(_Tagged):
    name: str


class PlainValue(_Tagged):
    value: bool | str


class LevelValue(_Tagged):
    index: int  # into `FuncDump.levels`


class EnumValue(_Tagged):
    enum: str
    member: int


class ListValue(_Tagged):
    items: list[Value]


Value = (
    FuncValue | StageValue | LoopValue | ExprValue | BufferValue | PlainValue | LevelValue
    | EnumValue | ListValue
)  # fmt: skip


class DirectiveDump(NamedTuple):
    step: int
    site: int
    name: str
    receiver: FuncValue | StageValue
    args: list[Value]
    nodes: list[IRNode]
    result: FuncValue | StageValue | None


class LevelDump(NamedTuple):
    func: str
    var: str
    is_rvar: bool
    stage: int


class FuncDump(NamedTuple):
    name: str
    args: list[str]
    stages: list[StageDump]
    directives: list[DirectiveDump]
    levels: list[LevelDump]
    is_inlined: bool
    extern_function: str
    traced: list[Literal["loads", "stores", "realizations"]]
    trace_tags: list[str]
    holders: list[tuple[int, int]]  # each site that calls or schedules it, and its address there


class RemoteBuffer(NamedTuple):
    """A buffer in the program's memory."""

    address: int
    shape: tuple[Dim, ...]


class Embedded(NamedTuple):
    buffer: RemoteBuffer
    is_passed: bool  # at each call; otherwise it is compiled in, as it is now


class Setting(NamedTuple):
    what: str
    dimension: int
    node: int
    site: int


class ParameterDump(NamedTuple):
    name: str
    type: HalideType
    dimensions: int | None  # None: a scalar
    nodes: list[IRNode]
    settings: list[Setting]
    embedded: Embedded | None  # for a Buffer that a definition reads


class Stretch(NamedTuple):
    address: int
    size: int


class NewSites(_Tagged, tag="Sites"):
    stacks: list[list[int]]  # the next sites: offsets in the executable, innermost frame first
    unnamed: list[tuple[str, int]]  # the names that Halide made up, and where


class PipelineDump(_Tagged, tag="Pipeline"):
    """Halide has compiled a pipeline. The program waits, and its memory can be read."""

    number: int
    name: str
    target: str
    funcs: list[FuncDump]
    outputs: list[str]
    inputs: list[ParameterDump]
    results: list[ParameterDump]  # one for each value of each output
    nodes: list[IRNode]
    requirements: list[tuple[int, int]]  # a condition and its error
    serialized: Stretch
    serialized_settings: Stretch
    settings: tuple[
        tuple[
            str, Literal["min", "extent", "stride", "host_alignment", "min_value", "max_value"], int
        ],
        ...,
    ]
    func_bytes: int
    arguments: list[tuple[str, HalideType, int | None]]  # the function's inputs, with dimensions


class Called(_Tagged):
    """A kind of call is about to run for the first time. The program's memory can be read.

    After that it waits for a list of words. Unless that is empty, `Returned` follows the call.
    """

    number: int
    pipeline: int
    scalars: list[tuple[str, int]]  # their bits
    inputs: list[tuple[str, RemoteBuffer]]
    outputs: list[RemoteBuffer]
    site: int


class Returned(_Tagged):
    """The call has ended well. The program waits, and its memory can be read."""

    call: int


class Ran(_Tagged):
    """Calls of one kind have ended well, since the last such message."""

    call: int
    runs: int
    nanoseconds: int


class PoolSize(_Tagged, tag="Threads"):
    """Halide's pool has had another size in the latest call."""

    threads: int


class Spent(_Tagged):
    """What the program's threads did since the last such message."""

    # A thread, what it did, its start and end, a call's or a pipeline's number, a site, a count.
    blocks: list[tuple[int, int, int, int, int, int, int]]


class Failed(_Tagged):
    """Halide threw an error that the program did not catch."""

    message: str
    site: int


class GeneratorParamDump(NamedTuple):
    name: str
    c_type: str
    default: str  # in C++
    declarations: str  # of an enum, in C++


class PortDump(NamedTuple):
    name: str
    is_input: bool
    is_scalar: bool
    types: list[HalideType]  # empty where the declaration leaves them open
    dimensions: int | None


class GeneratorDump(NamedTuple):
    name: str
    is_alias: bool
    params: list[GeneratorParamDump]
    ports: list[PortDump]


class GeneratorList(_Tagged, tag="Generators"):
    """The program has no `main`. It builds each Generator that it is then sent."""

    generators: list[GeneratorDump]


class GeneratorBuilt(_Tagged, tag="Built"):
    """Follows the Generator's pipeline."""

    ports: list[tuple[str, str]]  # each one's name, and that of its parameter


Message = (
    NewSites | PipelineDump | Called | Returned | Ran | PoolSize | Spent | Failed
    | GeneratorList | GeneratorBuilt
)  # fmt: skip
_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


def decode(line: bytes) -> Message:
    return _DECODER.decode(line.decode(errors="replace"))  # C++ strings are any bytes
