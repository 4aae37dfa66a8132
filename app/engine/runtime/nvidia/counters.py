"""Which of a chip's counters are sampled, and which of them can share a run."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import c_char_p, c_uint8, c_uint32, c_void_p
from typing import Any, NamedTuple

from .cupti import CountersError, call

BUSY = "busy"  # percent of a sample in which the busiest multiprocessor had a warp
_PERCENT = ".avg.pct_of_peak_sustained_elapsed"
# For each key, the counters that may give it: the first that the chip can sample is taken.
UNITS = {
    "Resident warps": ("sm__warps_active_realtime", "sm__warps_active"),
    "Issue": ("sm__inst_executed_realtime",),
    "Integer": ("sm__inst_executed_pipe_alu_realtime", "sm__inst_executed_pipe_alu"),
    "FMA": (
        "sm__inst_executed_pipe_fma_realtime",
        "sm__pipe_fma_cycles_active_realtime",
        "sm__inst_executed_pipe_fma",
        "sm__pipe_fma_cycles_active",
    ),
    "Special functions": ("sm__inst_executed_pipe_xu_realtime",),
    "Load and store": ("sm__inst_executed_pipe_lsu",),
    "Tensor": ("sm__pipe_tensor_cycles_active_realtime", "sm__pipe_tensor_cycles_active"),
    "FP64": ("sm__pipe_fp64_cycles_active_realtime", "sm__pipe_fp64_cycles_active"),
    "L1": ("l1tex__throughput", "l1tex__data_pipe_lsu_wavefronts"),
    "L2": ("lts__throughput", "lts__t_sectors"),
    "DRAM reads": (
        "dram__read_throughput",
        "dramc__read_throughput",
        "dram__sectors_read",
        "dram__sectors_op_read",
    ),
    "DRAM writes": (
        "dram__write_throughput",
        "dramc__write_throughput",
        "dram__sectors_write",
        "dram__sectors_op_write",
    ),
}
# Integer multiplies use only this half of the FMA pipe, and can fill it alone.
FMA_HEAVY = "FMA heavy"
# Warps in each state, as percent of the most that can be resident.
STALLS = {
    "global memory": "long_scoreboard",
    "local memory or special functions": "short_scoreboard",
    "barrier": "barrier",
    "a busy pipe": "math_pipe_throttle",
    "the previous instruction": "wait",
    "their turn": "not_selected",
    "a full queue to global memory": "lg_throttle",
    "a full queue to local memory or special functions": "mio_throttle",
    "instruction fetch": "no_instruction",
    "a branch": "branch_resolving",
}
LOCAL_CYCLES, CONFLICTS = "local memory cycles", "bank conflicts"
_COUNTS = {
    LOCAL_CYCLES: "l1tex__data_pipe_lsu_wavefronts_mem_shared",
    CONFLICTS: "l1tex__data_bank_conflicts_pipe_lsu_mem_shared",
}
_PM_SAMPLING, _REALTIME_SAMPLED = 1, 2
_REQUEST_BYTES, _REQUEST_STRIDE = 12, 16  # of an NVPW_MetricEvalRequest
_MOST_NAMES = 256


class RawRequest(ctypes.Structure):
    _fields_ = (
        ("pPriv", c_void_p),
        ("pRawCounterName", c_char_p),
        ("domain", c_uint32),
        ("keepInstances", c_uint8),
    )


class Pass(NamedTuple):
    metrics: dict[str, str]  # NVIDIA's name for each key
    config: bytes


class Chip:
    """Needs no device, except for its `availability` image."""

    def __init__(self, name: bytes, availability: ctypes.Array[ctypes.c_char] | None) -> None:
        self._chip = chip = {"pChipName": name, "pCounterAvailabilityImage": availability}
        self.host = call(
            "cuptiProfilerHostInitialize", profilerType=_PM_SAMPLING, **chip
        ).pHostObject
        self._names: list[str] = []
        for kind in (0, 2):  # counters and throughputs
            found = call("cuptiProfilerHostGetBaseMetrics", pHostObject=self.host, metricType=kind)
            names = (c_char_p * found.numMetrics).from_address(found.ppMetricNames)
            self._names += map(bytes.decode, names)
        call("NVPW_InitializeHost")
        sized = call("NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize", **chip)
        self._scratch = ctypes.create_string_buffer(sized.scratchBufferSize)
        self._evaluator = call(
            "NVPW_CUDA_MetricsEvaluator_Initialize",
            pScratchBuffer=self._scratch,
            scratchBufferSize=len(self._scratch),
            **chip,
        ).pMetricsEvaluator

    def passes(self) -> list[Pass]:
        """Each counter joins the first that has room, so the first has the units."""
        wanted = {key: self._named(names, _PERCENT) for key, names in UNITS.items()}
        wanted[FMA_HEAVY] = self._named(["sm__inst_executed_pipe_fmaheavy_realtime"], _PERCENT)
        for key, name in STALLS.items():
            wanted[key] = self._named([f"smsp__warps_issue_stalled_{name}"], _PERCENT)
        for key, name in _COUNTS.items():
            wanted[key] = self._named([name], _PERCENT)
        busy = self._named(["sm__cycles_active"], ".max.pct_of_peak_sustained_elapsed")
        if not (empty := busy and self._pass({BUSY: busy})):
            raise CountersError("this GPU has no counters that can be sampled")
        passes: list[Pass] = []
        for key, metric in wanted.items():
            for number, former in enumerate([*passes, empty] if metric else ()):
                if grown := self._pass(former.metrics | {key: metric}):
                    passes[number : number + 1] = [grown]
                    break
        return passes

    def _named(self, bases: Sequence[str], suffix: str) -> str:
        """Some counters are listed only as part of a group, such as `TPC.TriageCompute`."""
        found = (name for base in bases for name in self._names if name.rpartition(".")[2] == base)
        return next((name + suffix for name in found if self._pass({"": name + suffix})), "")

    def _pass(self, metrics: dict[str, str]) -> Pass | None:
        """None if they do not fit one run. CUPTI's own scheduler fits no stall counter of an H100
        in one, as it never gives a counter two domains.
        """
        made = call(
            "NVPW_CUDA_RawCounterConfig_Create", activityKind=_REALTIME_SAMPLED, **self._chip
        )

        def step(name: str, **fields: object) -> Any:
            config = made.pRawCounterConfig
            return call(f"NVPW_RawCounterConfig_{name}", pRawCounterConfig=config, **fields)

        try:
            domains = (c_uint32 * _MOST_NAMES)()
            count = step(
                "GetAllAvailableRawCounterDomains",
                numAvailableDomains=len(domains),
                pAvailableDomains=domains,
            ).numAvailableDomains
            step("BeginPassGroup", numDomains=count, pDomains=domains)
            for name in dict.fromkeys(raw for each in metrics.values() for raw in self._raw(each)):
                request = RawRequest(None, name, 0, 1)
                step(
                    "AddRawCounters",
                    rawCounterRequestStructSize=RawRequest.keepInstances.offset + 1,
                    numRawCounterRequests=1,
                    pRawCounterRequests=ctypes.addressof(request),
                )
            step("EndPassGroup", numDomains=count, pDomains=domains)
            step("GenerateConfigImage")
            if step("GetNumPasses").numPasses != 1:
                return None
            image = ctypes.create_string_buffer(step("GetConfigImage").bytesCopied)
            step("GetConfigImage", bytesAllocated=len(image), pBuffer=image)
            return Pass(metrics, image.raw)
        except CountersError:
            return None
        finally:
            step("Destroy")

    def _raw(self, metric: str) -> list[bytes]:
        """The hardware's counters from which a metric is worked out."""
        request = ctypes.create_string_buffer(_REQUEST_STRIDE)
        common = {
            "pMetricsEvaluator": self._evaluator,
            "metricEvalRequestStructSize": _REQUEST_BYTES,
        }
        call(
            "NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest",
            pMetricName=metric.encode(),
            pMetricEvalRequest=request,
            **common,
        )
        needed, optional = (c_char_p * _MOST_NAMES)(), (c_char_p * _MOST_NAMES)()
        found = call(
            "NVPW_MetricsEvaluator_GetMetricRawDependencies",
            pMetricEvalRequests=request,
            numMetricEvalRequests=1,
            metricEvalRequestStrideSize=_REQUEST_STRIDE,
            ppRawDependencies=needed,
            numRawDependencies=len(needed),
            ppOptionalRawDependencies=optional,
            numOptionalRawDependencies=len(optional),
            **common,
        )
        names = needed[: found.numRawDependencies] + optional[: found.numOptionalRawDependencies]
        return list(filter(None, names))
