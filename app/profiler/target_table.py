"""The targets' names and traits. Outside a target's own folder, code asks for traits."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ..base.errors import LanescopeError

Compiler = Literal["lanescope", "halide"]
Processor = Literal["cpu", "gpu", "npu"]


class Traits(NamedTuple):
    name: str
    module: str  # under `targets/`; its `TARGET` is the class
    summary: str
    compiler: Compiler = "lanescope"
    runs_on: Processor = "cpu"
    is_simulated: bool = False
    variant: str = ""  # what may follow the name after a colon


_ROWS = (
    Traits("cpu", "cpu", "this machine, with a lane for each thread"),
    Traits(
        "sim",
        "sim",
        "a model of the core, with a lane for each execution unit",
        is_simulated=True,
        variant="MACHINE",
    ),
    Traits(
        "npu",
        "npu",
        "a simulated accelerator core",
        runs_on="npu",
        is_simulated=True,
        variant="MACHINE",
    ),
    Traits("opencl", "opencl", "a GPU, or any OpenCL device", runs_on="gpu", variant="DEVICE"),
    Traits("halide", "halide", "Halide's own code, with a lane for each thread", compiler="halide"),
    Traits(
        "halide:sim",
        "halide.sim",
        "Halide's own code on a model of the core",
        compiler="halide",
        is_simulated=True,
        variant="MACHINE",
    ),
    Traits(
        "halide:opencl",
        "halide.opencl",
        "Halide's own kernels on a GPU, or any OpenCL device",
        compiler="halide",
        runs_on="gpu",
        variant="DEVICE",
    ),
    Traits(
        "halide:cuda",
        "halide.cuda",
        "Halide's own kernels through CUDA",
        compiler="halide",
        runs_on="gpu",
    ),
)
TARGETS = {row.name: row for row in _ROWS}
DEFAULT_TARGET, GPU_TARGET, HALIDE_TARGET = "cpu", "opencl", "halide"


def all_targets() -> str:
    """As a user would write them."""
    return ", ".join(f"{row.name}[:{row.variant}]" if row.variant else row.name for row in _ROWS)


def find_traits(target: str) -> Traits | None:
    """None for what is no target, such as the tool that wrote an imported trace."""
    for name in sorted(TARGETS, key=len, reverse=True):
        if target.removesuffix(":") == name or (
            TARGETS[name].variant and target.startswith(f"{name}:")
        ):
            return TARGETS[name]
    return None


def traits_of(target: str) -> Traits:
    """`target` is `NAME[:VARIANT]`, and a name may itself hold a colon."""
    if traits := find_traits(target):
        return traits
    raise LanescopeError(f"there is no target {target!r}", remedy=f"Choose from {all_targets()}.")


def split_target(target: str) -> tuple[str, str]:
    """The name and the variant."""
    name = traits_of(target).name
    return name, target[len(name) + 1 :]


def on_this_cpu(target: str) -> str:
    """The target that runs the same compiler's code natively."""
    return with_compiler(DEFAULT_TARGET, traits_of(target).compiler) or DEFAULT_TARGET


def with_compiler(target: str, compiler: Compiler) -> str | None:
    """The target that runs that compiler's code in the same place, if there is one."""
    own, variant = traits_of(target), split_target(target)[1]
    wanted = compiler, own.runs_on, own.is_simulated
    for row in (own, *_ROWS):
        if (row.compiler, row.runs_on, row.is_simulated) == wanted:
            return f"{row.name}:{variant}" if variant and row.variant else row.name
    return None


def halide_counterpart(target: str) -> str | None:
    """For a run of our code on a CPU or its model: where Halide's is timed beside it."""
    traits = find_traits(target)
    is_ours = traits is not None and (traits.compiler, traits.runs_on) == ("lanescope", "cpu")
    return with_compiler(target, "halide") if is_ours else None


def counterpart_of(target: str) -> str | None:
    """Where Halide's code runs what was tuned for ours: on the same GPU, or else on this CPU."""
    is_cpu = traits_of(target).runs_on == "cpu"
    return with_compiler(on_this_cpu(target) if is_cpu else target, "halide")


def place_of(target: str) -> str:
    """What it runs on, without the compiler: `halide:sim` is `sim`, and `halide` is `cpu`."""
    return DEFAULT_TARGET if target == HALIDE_TARGET else target.removeprefix(f"{HALIDE_TARGET}:")
