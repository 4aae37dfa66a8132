"""Makes the further runs in which a device's counters are sampled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ....base.errors import LanescopeError
from ....engine.runtime.nvidia.sampler import Sampler, Samples
from ....engine.runtime.opencl.commands import Command, DeviceFacts

T = TypeVar("T")

SHORTEST_INTERVAL = 2_000  # nanoseconds
MOST_SAMPLES = 6_000  # CUPTI needs 150 KB for each on an H200
_SAMPLES_IN_A_RUN = 1_500
_SLACK = 0.003  # seconds, from the start of sampling to the run, and from its end to the stop


class SampledRun(NamedTuple):
    samples: Samples
    commands: Sequence[Command]  # of the sampled device


def sample(
    sampler: Sampler,
    number: int,
    seconds: float,
    interval: int | None,
    ready: Callable[[], object],
    run: Callable[[], T],
) -> tuple[Samples, T]:
    """One pass over a run that takes about `seconds`. `ready` restores what a run changes."""
    interval = interval or max(SHORTEST_INTERVAL, int(seconds * 1e9 / _SAMPLES_IN_A_RUN))
    count = min(int((1.5 * seconds + _SLACK) * 1e9 / interval), MOST_SAMPLES)
    sampler.prepare(number, interval, count)
    ready()
    run()  # the device has been idle
    ready()
    sampler.start()
    result = run()
    return sampler.stop(), result


def why_no_units(error: LanescopeError) -> str:
    return f"There are no unit lanes or verdicts: {error.cause}. {error.remedy}".strip()


def require_nvidia(device: DeviceFacts) -> bytes:
    if not device.nvidia_uuid:
        raise LanescopeError(f"they need an NVIDIA GPU, and this is {device.name}")
    return device.nvidia_uuid
