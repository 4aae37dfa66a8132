"""`lanescope doctor`: devices, drivers, clocks, and how to mend what is missing."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base import system
from ..base.errors import LanescopeError
from ._host import Host, run_on_host

if TYPE_CHECKING:
    from ..profiler.formats.text_tables import Page


def command(
    context: typer.Context,
    host: Host = None,
    install: Annotated[
        bool, typer.Option("--install", help="With --host: install this version, without asking.")
    ] = False,
) -> None:
    """Check the compilers and devices, and say how to get what is missing."""
    from ..profiler.formats.text_tables import Page

    if host:
        run_on_host(context)
    page = Page()
    _machine(page)
    _clocks(page)
    if system.IS_LINUX:
        _halide(page)
        _cpp(page)
    _opencl(page)
    if system.IS_LINUX:
        _host_programs(page)
    else:
        page.line()
        page.line("Halide's own code, C++, C and the simulator need a Linux host: see --host.")


def _machine(page: Page) -> None:
    from ..base.cores import usable_cores
    from ..profiler.formats.units import plural
    from ..profiler.recording.machine import machine_facts

    facts = machine_facts()
    targets = "cpu, sim and npu" if system.CAN_SIMULATE else "cpu and npu"
    page.line(f"{facts.get('host', 'This machine')} (targets {targets})", "bold cyan")
    page.line(f"  {facts['cpu']}, {facts['logical cores']} logical cores, {facts['system']}")
    page.line(f"  This process may use {plural(usable_cores(), 'core')}")
    page.line(f"  Lanescope {facts['lanescope']}, Python {facts['python']}")
    try:
        import llvmlite.binding as llvm
    except (ImportError, OSError) as error:
        _problem(
            page, f"LLVM cannot be loaded: {error}", "Run: pip install --force-reinstall llvmlite"
        )
        return
    features = llvm.get_host_cpu_features()
    vectors = [name for name in ("sse4.2", "avx2", "avx512f", "neon", "sve") if features.get(name)]
    version = ".".join(map(str, llvm.llvm_version_info))
    page.line(f"  LLVM {version} compiles for {llvm.get_host_cpu_name()}: {', '.join(vectors)}")


def _clocks(page: Page) -> None:
    page.line()
    page.line("Clocks", "bold cyan")
    reads, began = 10_000, time.perf_counter_ns()
    for _ in range(reads):
        time.perf_counter_ns()
    cost = (time.perf_counter_ns() - began) / reads
    source = _read("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    name = source or time.get_clock_info("perf_counter").implementation
    page.line(f"  The host's clock is {name}, and takes {cost:.0f} ns to read from Python")
    governor = _read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
    if governor and governor != "performance":
        remedy = "For steadier times: sudo cpupower frequency-set -g performance"
        _problem(page, f"The CPU's frequency follows the {governor} governor.", remedy)
    if hasattr(os, "getloadavg") and (load := os.getloadavg()[0]) > 0.5 * (os.cpu_count() or 1):
        _problem(page, f"The load average is {load:.1f}.", "Stop other work before measuring.")


def _halide(page: Page) -> None:
    from ..libhalide.installation import require_halide

    page.line()
    page.line("Halide (target halide; optional)", "bold cyan")
    try:
        page.line(f"  Halide {require_halide()} is installed")
    except LanescopeError as error:
        _explain(page, error)


def _cpp(page: Page) -> None:
    from ..base.compilers import find_compiler
    from ..programs.cpp.toolchain import find_halide

    page.line()
    page.line("C++ programs (optional)", "bold cyan")
    checks = (
        lambda: f"They are compiled by {find_compiler().version}",
        lambda: f"They are linked with {find_halide().library}",
    )
    for check in checks:
        try:
            page.line(f"  {check()}")
        except LanescopeError as error:
            _explain(page, error)


def _opencl(page: Page) -> None:
    from ..engine.runtime.opencl.commands import describe_unit
    from ..engine.runtime.opencl.drivers import examine
    from ..profiler.formats.units import format_bytes

    page.line()
    page.line("OpenCL devices (target opencl)", "bold cyan")
    found = examine()
    default = next((device for device in found.devices if device.fault is None), None)
    for number, device in enumerate(found.devices):
        chosen = ", the default" if device is default else ""
        page.line(f"  opencl:{number}  {device.name} ({device.kind}{chosen})", "bold")
        page.line(f"    {device.platform}, driver {device.driver}")
        page.line(
            f"    {device.units} compute units, {format_bytes(device.memory_bytes)} of memory,"
            f" {format_bytes(device.local_bytes)} local, work-groups of up to {device.work_items},"
            f" clock step {device.clock_step} ns"
        )
        if device.fault:
            _problem(page, f"Trial build FAILED: {device.fault}", device.remedy, "    ")
        else:
            lanes = "has" if device.has_multiprocessor_lanes else "has no"
            page.line(f"    Trial build and run: ok. It {lanes} multiprocessor lanes.", "green")
            page.line(f"    {describe_unit(device.event_unit)}")
            if device.timer_step:
                page.line(f"    The clock that kernels read steps by {device.timer_step:,} ns.")
            if device.nvidia_uuid:
                _counters(page, device.nvidia_uuid)
    for cause, remedy in found.problems:
        _problem(page, cause, remedy)
    if default is None:
        page.line("  The other targets work without one.")


def _counters(page: Page, uuid: bytes) -> None:
    from ..engine.runtime.nvidia.sampler import Sampler

    try:
        with Sampler() as sampler:
            sampler.open(uuid)
            sampler.prepare(0, interval=100_000, count=100)
    except LanescopeError as error:
        _problem(page, f"It has no unit lanes or verdicts: {error.cause}.", error.remedy, "    ")
    else:
        page.line("    Its counters can be sampled, for unit lanes and verdicts.", "green")


def _host_programs(page: Page) -> None:
    from ..engine.runtime.opencl.layer import check_layer

    page.line()
    page.line("OpenCL programs in C and C++", "bold cyan")
    try:
        check_layer()
    except LanescopeError as error:
        _explain(page, error)
        page.line("  PyOpenCL programs and the target opencl do not need it.")
    else:
        page.line("  The OpenCL layer builds, and the loader takes it.", "green")


def _explain(page: Page, error: LanescopeError) -> None:
    _problem(page, f"{error.cause[0].upper()}{error.cause[1:]}.", error.remedy)


def _problem(page: Page, cause: str, remedy: str, indent: str = "  ") -> None:
    page.line(indent + cause.replace("\n", "\n  " + indent), "yellow")
    page.line(f"{indent}  {remedy}")


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
