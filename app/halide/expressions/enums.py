"""Halide's enumerations. Their names and numbers are part of its API."""

from __future__ import annotations

import enum


class _Enum(enum.Enum):
    def __int__(self) -> int:
        return int(self.value)

    __index__ = __int__

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, int) and other == self._value_)

    def __hash__(self) -> int:
        return hash(self._value_)


class TypeCode(_Enum):
    Int = 0
    UInt = 1
    Float = 2
    Handle = 3


class TailStrategy(_Enum):
    RoundUp = 0
    GuardWithIf = 1
    Predicate = 2
    PredicateLoads = 3
    PredicateStores = 4
    ShiftInwards = 5
    ShiftInwardsAndBlend = 6
    RoundUpAndBlend = 7
    Auto = 8


class MemoryType(_Enum):
    Auto = 0
    Heap = 1
    Stack = 2
    Register = 3
    GPUShared = 4
    GPUTexture = 5
    LockedCache = 6
    VTCM = 7


class Partition(_Enum):
    Auto = 0
    Never = 1
    Always = 2


class LoopAlignStrategy(_Enum):
    AlignStart = 0
    AlignEnd = 1
    NoAlign = 2
    Auto = 3


class PrefetchBoundStrategy(_Enum):
    Clamp = 0
    GuardWithIf = 1
    NonFaulting = 2


class DeviceAPI(_Enum):
    vars()["None"] = 0  # a keyword, so only `getattr` reaches it
    Host = 1
    Default_GPU = 2
    CUDA = 3
    OpenCL = 4
    Metal = 5
    Hexagon = 6
    Vulkan = 9


class StmtOutputFormat(_Enum):
    Text = 0
    HTML = 1


class ArgumentKind(_Enum):
    InputScalar = 0
    InputBuffer = 1
    OutputBuffer = 2


class ArgInfoKind(_Enum):
    Scalar = 0
    Function = 1
    Buffer = 2


class ArgInfoDirection(_Enum):
    Input = 0
    Output = 1


class LinkageType(_Enum):
    External = 0
    ExternalPlusMetadata = 1
    ExternalPlusArgv = 2
    Internal = 3


class NameMangling(_Enum):
    Default = 0
    C = 1
    CPlusPlus = 2


class OutputFileType(_Enum):
    assembly = 0
    bitcode = 1
    c_header = 2
    c_source = 3
    compiler_log = 4
    cpp_stub = 5
    featurization = 6
    function_info_header = 7
    hlpipe = 8
    llvm_assembly = 9
    object = 10
    python_extension = 11
    pytorch_wrapper = 12
    registration = 13
    schedule = 14
    static_library = 15
    stmt = 16
    conceptual_stmt = 17
    stmt_html = 18
    conceptual_stmt_html = 19
    device_code = 20


class TargetOS(_Enum):
    OSUnknown = 0
    Linux = 1
    Windows = 2
    OSX = 3
    Android = 4
    IOS = 5
    QuRT = 6
    NoOS = 7
    wasmrt = 9


class TargetArch(_Enum):
    ArchUnknown = 0
    X86 = 1
    ARM = 2
    Hexagon = 3
    POWERPC = 4
    WebAssembly = 5
    RISCV = 6


class TargetProcessorTune(_Enum):
    TuneGeneric = 0
    TuneK8 = 1
    TuneK8_SSE3 = 2
    TuneAMDFam10 = 3
    TuneBtVer1 = 4
    TuneBdVer1 = 5
    TuneBdVer2 = 6
    TuneBdVer3 = 7
    TuneBdVer4 = 8
    TuneBtVer2 = 9
    TuneZnVer1 = 10
    TuneZnVer2 = 11
    TuneZnVer3 = 12
    TuneZnVer4 = 13
    TuneZnVer5 = 14


class TargetFeature(_Enum):
    JIT = 0
    Debug = 1
    EnableBacktraces = 2
    NoAsserts = 3
    NoBoundsQuery = 4
    SSE41 = 5
    AVX = 6
    AVX2 = 7
    AVXVNNI = 8
    FMA = 9
    FMA4 = 10
    F16C = 11
    ARMv7s = 12
    NoNEON = 13
    VSX = 14
    POWER_ARCH_2_07 = 15
    CUDA = 16
    CUDACapability30 = 17
    CUDACapability32 = 18
    CUDACapability35 = 19
    CUDACapability50 = 20
    CUDACapability61 = 21
    CUDACapability70 = 22
    CUDACapability75 = 23
    CUDACapability80 = 24
    CUDACapability86 = 25
    OpenCL = 26
    CLDoubles = 27
    CLAtomics64 = 28
    UserContext = 29
    Profile = 30
    NoRuntime = 31
    Metal = 32
    CPlusPlusMangling = 33
    LargeBuffers = 34
    HVX_128 = 35
    HVX = 35
    HVX_v62 = 36
    FuzzFloatStores = 37
    SoftFloatABI = 38
    MSAN = 39
    AVX512 = 40
    AVX512_KNL = 41
    AVX512_Skylake = 42
    AVX512_Cannonlake = 43
    AVX512_Zen4 = 44
    AVX512_Zen5 = 45
    AVX512_SapphireRapids = 46
    TraceLoads = 47
    TraceStores = 48
    TraceRealizations = 49
    TracePipeline = 50
    HVX_v65 = 51
    HVX_v66 = 52
    HVX_v68 = 53
    CLHalf = 54
    StrictFloat = 55
    TSAN = 56
    ASAN = 57
    D3D12Compute = 58
    CheckUnsafePromises = 59
    HexagonDma = 60
    EmbedBitcode = 61
    EnableLLVMLoopOpt = 62
    WasmMvpOnly = 63
    WasmSimd128 = 64
    WasmThreads = 65
    WasmBulkMemory = 66
    WebGPU = 67
    SVE = 68
    SVE2 = 69
    EGL = 70
    ARMDotProd = 71
    ARMFp16 = 72
    LLVMLargeCodeModel = 73
    RVV = 74
    ARMv8a = 75
    ARMv81a = 76
    ARMv82a = 77
    ARMv83a = 78
    ARMv84a = 79
    ARMv85a = 80
    ARMv86a = 81
    ARMv87a = 82
    ARMv88a = 83
    ARMv89a = 84
    SanitizerCoverage = 85
    ProfileByTimer = 86
    SPIRV = 87
    Vulkan = 88
    VulkanInt8 = 89
    VulkanInt16 = 90
    VulkanInt64 = 91
    VulkanFloat16 = 92
    VulkanFloat64 = 93
    VulkanV10 = 94
    VulkanV12 = 95
    VulkanV13 = 96
    Semihosting = 97
    AVX10_1 = 98
    X86APX = 99
    Simulator = 100
    FeatureEnd = 101
