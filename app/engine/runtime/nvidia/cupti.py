"""The calls of CUPTI, and of the NVPW library beneath it, from NVIDIA's wheel.

Most calls take one struct that starts with its own size. The tests check each layout against the
wheel's headers.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from functools import cache
from importlib import metadata
from typing import Any

from ....base.errors import LanescopeError

WHEEL, VERSION = "nvidia-cuda-cupti", "13.0."  # later ones have changed some structs
INSTALL = "pip install 'lanescope[nvidia]'"
# CUPTI opens the first two by name, and finds them only if they are loaded already.
_LIBRARIES = ("libnvperf_host.so", "libnvperf_target.so", "libcupti.so.13")
_NOT_ALLOWED = (35, 40)  # CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, and the same on a virtual device

_HOST = {"pHostObject": c_void_p}
_SAMPLER = {"pPmSamplingObject": c_void_p}
_METRICS = {"ppMetricNames": c_void_p, "numMetrics": c_size_t}
_DATA = {"pCounterDataImage": c_void_p, "counterDataImageSize": c_size_t}
_CHIP = {"pChipName": c_char_p, "pCounterAvailabilityImage": c_void_p}
_EVALUATOR = {"pMetricsEvaluator": c_void_p}
_RAW = {"pRawCounterConfig": c_void_p}
_DOMAINS = {**_RAW, "numDomains": c_size_t, "pDomains": c_void_p}
# By function: the fields after `structSize` and `pPriv`.
FIELDS: dict[str, dict[str, Any]] = {
    "cuptiProfilerInitialize": {},
    "cuptiDeviceGetChipName": {"deviceIndex": c_size_t, "pChipName": c_char_p},
    "cuptiProfilerHostInitialize": {"profilerType": c_int, **_CHIP, **_HOST},
    "cuptiProfilerHostGetBaseMetrics": {**_HOST, "metricType": c_int, **_METRICS},
    "cuptiProfilerHostEvaluateToGpuValues": {
        **_HOST,
        **_DATA,
        "rangeIndex": c_size_t,
        **_METRICS,
        "pMetricValues": c_void_p,
    },
    "cuptiPmSamplingGetCounterAvailability": {
        "deviceIndex": c_size_t,
        "counterAvailabilityImageSize": c_size_t,
        "pCounterAvailabilityImage": c_void_p,
    },
    "cuptiPmSamplingEnable": {"deviceIndex": c_size_t, **_SAMPLER},
    "cuptiPmSamplingDisable": _SAMPLER,
    "cuptiPmSamplingSetConfig": {
        **_SAMPLER,
        "configSize": c_size_t,
        "pConfig": c_void_p,
        "hardwareBufferSize": c_size_t,
        "samplingInterval": c_uint64,
        "triggerMode": c_int,
        "hwBufferAppendMode": c_int,
    },
    "cuptiPmSamplingGetCounterDataSize": {
        **_SAMPLER,
        "pMetricNames": c_void_p,
        "numMetrics": c_size_t,
        "maxSamples": c_uint32,
        "counterDataSize": c_size_t,
    },
    "cuptiPmSamplingCounterDataImageInitialize": {
        **_SAMPLER,
        "counterDataSize": c_size_t,
        "pCounterData": c_void_p,
    },
    "cuptiPmSamplingStart": _SAMPLER,
    "cuptiPmSamplingStop": _SAMPLER,
    "cuptiPmSamplingDecodeData": {
        **_SAMPLER,
        **_DATA,
        "decodeStopReason": c_int,
        "overflow": c_uint8,
    },
    "cuptiPmSamplingGetCounterDataInfo": {
        **_DATA,
        "numTotalSamples": c_size_t,
        "numPopulatedSamples": c_size_t,
        "numCompletedSamples": c_size_t,
    },
    "cuptiPmSamplingCounterDataGetSampleInfo": {
        **_SAMPLER,
        **_DATA,
        "sampleIndex": c_size_t,
        "startTimestamp": c_uint64,
        "endTimestamp": c_uint64,
    },
    "NVPW_InitializeHost": {},
    "NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize": {
        **_CHIP,
        "scratchBufferSize": c_size_t,
    },
    "NVPW_CUDA_MetricsEvaluator_Initialize": {
        "pScratchBuffer": c_void_p,
        "scratchBufferSize": c_size_t,
        **_CHIP,
        **_DATA,
        **_EVALUATOR,
    },
    "NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest": {
        **_EVALUATOR,
        "pMetricName": c_char_p,
        "pMetricEvalRequest": c_void_p,
        "metricEvalRequestStructSize": c_size_t,
    },
    "NVPW_MetricsEvaluator_GetMetricRawDependencies": {
        **_EVALUATOR,
        "pMetricEvalRequests": c_void_p,
        "numMetricEvalRequests": c_size_t,
        "metricEvalRequestStructSize": c_size_t,
        "metricEvalRequestStrideSize": c_size_t,
        "ppRawDependencies": c_void_p,
        "numRawDependencies": c_size_t,
        "ppOptionalRawDependencies": c_void_p,
        "numOptionalRawDependencies": c_size_t,
    },
    "NVPW_CUDA_RawCounterConfig_Create": {**_CHIP, "activityKind": c_uint32, **_RAW},
    "NVPW_RawCounterConfig_Destroy": _RAW,
    "NVPW_RawCounterConfig_GetAllAvailableRawCounterDomains": {
        **_RAW,
        "numAvailableDomains": c_size_t,
        "pAvailableDomains": c_void_p,
    },
    "NVPW_RawCounterConfig_BeginPassGroup": _DOMAINS,
    "NVPW_RawCounterConfig_AddRawCounters": {
        **_RAW,
        "rawCounterRequestStructSize": c_size_t,
        "numRawCounterRequests": c_size_t,
        "pRawCounterRequests": c_void_p,
    },
    "NVPW_RawCounterConfig_EndPassGroup": _DOMAINS,
    "NVPW_RawCounterConfig_GenerateConfigImage": _RAW,
    "NVPW_RawCounterConfig_GetNumPasses": {**_RAW, "numPasses": c_size_t},
    "NVPW_RawCounterConfig_GetConfigImage": {
        **_RAW,
        "bytesAllocated": c_size_t,
        "pBuffer": c_void_p,
        "bytesCopied": c_size_t,
    },
}


class CountersError(LanescopeError):
    """The device's counters cannot be read."""


def library_paths() -> list[str]:
    """Raises an error that says what to install."""
    try:
        wheel = metadata.distribution(WHEEL)
    except metadata.PackageNotFoundError:
        raise CountersError("NVIDIA's CUPTI is not installed", remedy=f"Run: {INSTALL}") from None
    paths = {path.name: str(path.locate()) for path in wheel.files or ()}
    if not (wheel.version.startswith(VERSION) and paths.keys() >= set(_LIBRARIES)):
        cause = f"{WHEEL} {wheel.version} is installed, and {VERSION}* is needed"
        raise CountersError(cause, remedy=f"Run: {INSTALL}")
    return [paths[name] for name in _LIBRARIES]


@cache
def _libraries() -> list[ctypes.CDLL]:
    try:
        return [ctypes.CDLL(path) for path in library_paths()]
    except OSError as error:
        raise CountersError(f"CUPTI cannot be loaded: {error}", remedy=f"Run: {INSTALL}") from None


@cache
def layout(function: str) -> tuple[type[ctypes.Structure], int]:
    """The function's struct, and its size as CUPTI counts it: without padding at the end."""
    fields = [("structSize", c_size_t), ("pPriv", c_void_p), *FIELDS[function].items()]
    struct = type(function, (ctypes.Structure,), {"_fields_": fields})
    last = getattr(struct, fields[-1][0])
    return struct, last.offset + last.size


def call(function: str, **fields: object) -> Any:
    """Gives the struct, with the fields that the library has filled in."""
    struct, size = layout(function)
    given = struct(size, None)
    for name, value in fields.items():
        setattr(given, name, ctypes.addressof(value) if isinstance(value, ctypes.Array) else value)
    call_plainly(function, ctypes.byref(given))
    return given


def call_plainly(function: str, *arguments: object) -> None:
    if status := exported(function)(*arguments):
        if function.startswith("NVPW"):
            raise CountersError(f"{function} failed with status {status}")
        if status in _NOT_ALLOWED:
            raise CountersError(
                "the driver lets only administrators read the GPU's counters",
                remedy="NVIDIA's page on ERR_NVGPUCTRPERM says how to allow it.",
            )
        name = c_char_p()
        exported("cuptiGetResultString")(status, ctypes.byref(name))
        raise CountersError(f"{function} failed with {(name.value or b'an error').decode()}")


def exported(function: str) -> Any:
    return getattr(_libraries()[0 if function.startswith("NVPW") else -1], function)
