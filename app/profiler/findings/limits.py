"""What a CPU can do at best: measured on this one, or read from a simulated one's file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from ...base import system
from ...base.cores import usable_cores
from ...engine.machines.cpu import CpuFeatures as Vectors
from ..recording import Basis
from .work import Traffic

if TYPE_CHECKING:
    from ...engine.runtime.isa import Isa
    from ...engine.sim.x86.model.machine import Machine
    from .peaks import Peaks

_USUAL_CACHES = 32 << 10, 1 << 20, 16 << 20  # where the system does not say
_USUAL_LATENCIES = 4, 14, 50, 350
# The pool's own work: to claim and enter a task, and to start and end a parallel loop.
_TASK_SECONDS, _FORK_SECONDS = 15e-9, 1e-6


class Bandwidth(NamedTuple):
    """Bytes a second, on all threads."""

    reading: float
    copying: float  # read plus written

    def seconds_for(self, traffic: Traffic) -> float:
        paired = 2 * min(traffic)
        rest = self.reading if traffic.read > traffic.written else self.copying
        return paired / self.copying + (traffic.total - paired) / rest


@dataclass(frozen=True)
class Limits:
    threads: int
    caches: tuple[int, int, int]  # bytes; one core has the first two to itself
    vectors: Vectors
    operations: Callable[[], float]  # of 32 bits a second, on all threads
    bandwidth: Callable[[float], Bandwidth]  # over that many bytes, used again and again
    task_seconds: float
    fork_seconds: float
    basis: Basis
    hertz: Callable[[], float]
    machine: Machine | None  # whose file prices instructions, where they can be counted
    is_rough: Callable[[], bool] = bool

    @property
    def unit_bytes(self) -> int:
        """A vector that is any wider takes several turns."""
        widest = self.vectors.vector_bytes
        return min(widest, self.machine.load_store.load_bytes) if self.machine else widest

    @property
    def latencies(self) -> tuple[int, ...]:
        """Cycles, from L1 to main memory."""
        if (machine := self.machine) is None:
            return _USUAL_LATENCIES
        return tuple(each.latency for each in (machine.l1, machine.l2, machine.l3, machine.memory))

    def modelled(self) -> Limits:
        """With the rates of the machine file, which no clock moves."""
        if self.basis == "simulated" or self.machine is None:
            return self
        model = _model_limits(self.machine, self.vectors, self.threads, self.caches)
        return replace(model, task_seconds=self.task_seconds, fork_seconds=self.fork_seconds)


def host_limits(isa: Isa, threads: int) -> Limits:
    """Each rate is measured when it is first asked for."""
    peaks = host_peaks(isa, threads)
    return Limits(
        peaks.threads,
        host_caches(),
        Vectors(isa.features),
        peaks.operations,
        lambda size: Bandwidth(*peaks.bandwidth(size)),
        _TASK_SECONDS,
        _FORK_SECONDS,
        "measured",
        peaks.hertz,
        _stand_in(),
        lambda: peaks.is_rough,
    )


def host_peaks(isa: Isa, threads: int) -> Peaks:
    from .peaks import Peaks  # which loads LLVM

    return Peaks(isa, min(threads, usable_cores()), host_caches()[2])


def _stand_in() -> Machine | None:
    if not system.CAN_SIMULATE:
        return None
    from ...engine.sim.x86.calibration.host import stand_in_machine  # which needs x86's decoder

    return stand_in_machine()


def host_caches() -> tuple[int, int, int]:
    from .peaks import cache_sizes  # as above

    first, second, third = (cache_sizes().get(n + 1, size) for n, size in enumerate(_USUAL_CACHES))
    return first, second, third


def model_limits(machine: Machine, isa: Isa, cores: int) -> Limits:
    caches = machine.l1.kib << 10, machine.l2.kib << 10, machine.l3.kib << 10
    return _model_limits(machine, Vectors(isa.features), cores, caches)


def _model_limits(
    machine: Machine, vectors: Vectors, cores: int, caches: tuple[int, int, int]
) -> Limits:
    hertz, ports = machine.core.clock_ghz * 1e9, machine.load_store

    def bandwidth(size: float) -> Bandwidth:
        if size <= caches[0] * cores:
            read = ports.vector_load_ports * ports.load_bytes
            return Bandwidth(read * cores * hertz, read * cores * hertz)
        level = machine.l2 if size <= caches[1] * cores else machine.l3
        rates = machine.memory if size > caches[2] else level
        # A line that is written is first read, and later written back.
        copy = 2 / (2 / rates.read_rate + 1 / rates.write_rate)
        most = machine.memory.shared_rate if size > caches[2] else float("inf")
        return Bandwidth(*(min(rate * cores, most) * hertz for rate in (rates.read_rate, copy)))

    width = min(vectors.vector_bytes, ports.load_bytes)
    per_cycle = max(machine.core.vector_units, 4) * width / 4  # two multiply-adds count as four
    return Limits(
        cores,
        caches,
        vectors,
        lambda: per_cycle * cores * hertz,
        bandwidth,
        machine.pool.task / hertz,
        (machine.pool.wake + machine.pool.join) / hertz,
        "simulated",
        lambda: hertz,
        machine,
    )
