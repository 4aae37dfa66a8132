"""Samples a whole device's counters, whoever gives it work.

CUPTI stays in a child process. So it cannot slow or crash a program, and the device's counters are
free again as soon as the child ends.
"""

from __future__ import annotations

import contextlib
import ctypes
import socket
from ctypes import c_char_p, c_double
from multiprocessing.connection import Connection
from subprocess import DEVNULL
from typing import Any, NamedTuple

import numpy as np

from ....base.errors import LanescopeError
from ....base.processes import PythonChild, describe_exit
from . import driver
from .counters import Chip
from .cupti import CountersError, call, library_paths

_PATIENCE = 60  # seconds, for any one step
_BY_CYCLES, _BY_TIME = 0, 1  # CUpti_PmSampling_TriggerMode
_CYCLES_IN_A_NANOSECOND = 1.4  # roughly; each sample has its true times
_BYTES_BY_MULTIPROCESSOR = 256  # of one sample in the device's buffer, with room to spare
_EVALUATE = "cuptiProfilerHostEvaluateToGpuValues"
_STOPPING = 0.01  # seconds for which the buffer must last after it is time to stop


class Samples(NamedTuple):
    starts: np.ndarray  # int64 nanoseconds, on a clock of their own
    ends: np.ndarray
    values: dict[str, np.ndarray]  # float32 percent, by the keys of `counters`


class Sampler:
    """Use it in a `with` block. CUPTI starts to load at once, and meanwhile the caller goes on."""

    def __init__(self) -> None:
        library_paths()
        near, far = socket.socketpair()
        with far:
            descriptor = far.fileno()
            self._child = PythonChild(
                _serve, descriptor, stdout=DEVNULL, stderr=DEVNULL, pass_fds=[descriptor]
            )
        self._pipe = Connection(near.detach())

    def __enter__(self) -> Sampler:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._pipe.close()
        self._child.close()

    def open(self, uuid: bytes) -> int:
        """Gives the number of passes that all counters need. The first has the units."""
        return self._ask("open", uuid)

    def prepare(self, number: int, interval: int, count: int) -> None:
        """For a pass of at most `count` samples, one every `interval` nanoseconds."""
        self._ask("prepare", number, interval, count)

    def start(self) -> None:
        self._ask("start")

    def stop(self) -> Samples:
        return self._ask("stop")

    def _ask(self, *request: object) -> Any:
        try:
            self._pipe.send(request)
            if not self._pipe.poll(_PATIENCE):
                raise CountersError(f"CUPTI gave no answer in {_PATIENCE} s")
            answer, failure = self._pipe.recv()
        except (EOFError, OSError):
            raise CountersError(f"CUPTI's process {describe_exit(self._child.wait())}") from None
        if failure:
            raise CountersError(failure[0], remedy=failure[1])
        return answer


def _serve(descriptor: int) -> None:
    pipe, device = Connection(descriptor), _Device()
    with contextlib.suppress(LanescopeError):  # `open` reports it
        device.load()
    while True:
        if device.lasts is not None and not pipe.poll(device.lasts):
            device.halt()  # a buffer that overflows is lost whole
        name, *arguments = pipe.recv()
        try:
            pipe.send((getattr(device, name)(*arguments), None))
        except LanescopeError as error:
            pipe.send((None, (error.cause, error.remedy)))


class _Device:
    lasts: float | None = None  # while it samples: for how many seconds it has room

    def load(self) -> None:
        driver.device_count()
        call("cuptiProfilerInitialize")

    def open(self, uuid: bytes) -> int:
        self.load()
        self._index = index = driver.find_device(uuid)
        ask = "cuptiPmSamplingGetCounterAvailability"
        size = call(ask, deviceIndex=index).counterAvailabilityImageSize
        image = ctypes.create_string_buffer(size)
        call(
            ask,
            deviceIndex=index,
            counterAvailabilityImageSize=size,
            pCounterAvailabilityImage=image,
        )
        self._chip = Chip(call("cuptiDeviceGetChipName", deviceIndex=index).pChipName, image)
        self._passes, self._sampler = self._chip.passes(), None
        return len(self._passes)

    def prepare(self, number: int, interval: int, count: int) -> None:
        if self._sampler:
            self._call("Disable")
        self._sampler = call("cuptiPmSamplingEnable", deviceIndex=self._index).pPmSamplingObject
        self._pass, self._seconds = self._passes[number], interval * count / 1e9
        # CUPTI keeps pointers to these buffers.
        self._config = config = ctypes.create_string_buffer(
            self._pass.config, len(self._pass.config)
        )
        in_sample = _BYTES_BY_MULTIPROCESSOR * driver.facts_of(self._index).compute_units
        room = in_sample * (count + int(_STOPPING * 1e9 / interval))
        settings = {"configSize": len(config), "pConfig": config, "hardwareBufferSize": room}
        try:
            self._call("SetConfig", samplingInterval=interval, triggerMode=_BY_TIME, **settings)
        except CountersError:  # Turing and the A100 have no such timer
            cycles = int(interval * _CYCLES_IN_A_NANOSECOND)
            self._call("SetConfig", samplingInterval=cycles, triggerMode=_BY_CYCLES, **settings)
        metrics = self._pass.metrics.values()
        self._names = names = (c_char_p * len(metrics))(*map(str.encode, metrics))
        size = self._call(
            "GetCounterDataSize", pMetricNames=names, numMetrics=len(names), maxSamples=count
        ).counterDataSize
        self._data = ctypes.create_string_buffer(size)
        self._call("CounterDataImageInitialize", counterDataSize=size, pCounterData=self._data)

    def start(self) -> None:
        self._call("Start")
        self.lasts = self._seconds

    def halt(self) -> None:
        if self.lasts is not None:
            self.lasts = None
            self._call("Stop")

    def stop(self) -> Samples:
        self.halt()
        data = {"pCounterDataImage": self._data, "counterDataImageSize": len(self._data)}
        if self._call("DecodeData", **data).overflow:
            raise CountersError("the device's buffer of samples overflowed")
        count = call("cuptiPmSamplingGetCounterDataInfo", **data).numCompletedSamples
        row = (c_double * len(self._names))()
        wanted = {"ppMetricNames": self._names, "numMetrics": len(row), "pMetricValues": row}
        times, rows = [], []
        for index in range(1, count):  # the first holds all that was counted before the start
            when = self._call("CounterDataGetSampleInfo", sampleIndex=index, **data)
            if when.endTimestamp > when.startTimestamp:
                call(_EVALUATE, pHostObject=self._chip.host, rangeIndex=index, **wanted, **data)
                times.append((when.startTimestamp, when.endTimestamp))
                rows.append(list(row))
        if not rows:
            raise CountersError("the device gave no samples")
        starts, ends = np.array(times, np.int64).T
        columns = np.nan_to_num(np.array(rows, np.float32)).T
        return Samples(starts, ends, dict(zip(self._pass.metrics, columns, strict=True)))

    def _call(self, name: str, **fields: object) -> Any:
        return call(f"cuptiPmSampling{name}", pPmSamplingObject=self._sampler, **fields)
