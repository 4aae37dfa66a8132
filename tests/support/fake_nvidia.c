// Stands in for NVIDIA's driver and for CUPTI. Memory is the host's, and a kernel does nothing for
// 5 us by its record. Kernels can be traced, and counters are refused, as to an ordinary user.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SUCCEEDS(name) int name() { return 0; }
#define GIVES(name, type, value) int name(type *out) { *out = value; return 0; }
#define COPIES(name) \
    int name(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }

SUCCEEDS(cuInit) SUCCEEDS(cuCtxDestroy_v2) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxPushCurrent_v2) SUCCEEDS(cuCtxPopCurrent_v2) SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuMemFree_v2) SUCCEEDS(cuMemcpy3D_v2) SUCCEEDS(cuPointerGetAttribute)
SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuProfilerStop) SUCCEEDS(cuGetErrorName)
SUCCEEDS(cuGetErrorString) SUCCEEDS(cuDeviceTotalMem_v2) SUCCEEDS(cuDeviceTotalMem)
GIVES(cuDeviceGetCount, int, 1) GIVES(cuDeviceGet, int, 0) GIVES(cuCtxGetDevice, int, 0)
GIVES(cuDeviceGetAttribute, int, 8) GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuDeviceGetUuid, char, 1) GIVES(cuCtxCreate_v2, long, 1)
GIVES(cuDevicePrimaryCtxRetain, long, 1) GIVES(cuModuleLoadData, long, 1)
GIVES(cuModuleLoadDataEx, long, 1)
COPIES(cuMemcpyHtoD_v2) COPIES(cuMemcpyDtoH_v2) COPIES(cuMemcpyDtoD_v2)
COPIES(cuMemcpyHtoDAsync_v2) COPIES(cuMemcpyDtoHAsync_v2) COPIES(cuMemcpyDtoDAsync_v2)

int cuCtxGetApiVersion(void *context, int *version) { *version = 3020; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "A stand-in"); return 0; }
int cuMemAlloc_v2(void **memory, size_t size) { *memory = calloc(size, 1); return 0; }
int cuModuleGetFunction(char **kernel, void *module, char *name) {
    *kernel = strdup(name);
    return 0;
}

enum { DRIVER_CALL = 4, KERNEL = 10, NOT_ALLOWED = 35, MOST_RECORDS = 4096 };
typedef union { uint32_t words[32]; uint64_t longs[16]; } Record;
static Record records[MOST_RECORDS];
static int count, launches, is_tracing;
static void (*complete)(void *, int, void *, size_t, size_t);

int cuptiGetTimestamp(uint64_t *nanoseconds) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *nanoseconds = now.tv_sec * 1000000000ull + now.tv_nsec;
    return 0;
}

int cuLaunchKernel(char *name, int gx, int gy, int gz, int tx, int ty, int tz) {
    if (!is_tracing || count == MOST_RECORDS) return 0;
    Record call = {{DRIVER_CALL}}, ran = {{KERNEL}};
    cuptiGetTimestamp(&call.longs[1]);
    call.longs[2] = ran.longs[2] = call.longs[1];
    ran.longs[3] = ran.longs[2] + 5000;
    memcpy(&ran.words[13], (int[]){gx, gy, gz, tx, ty, tz}, 6 * sizeof(int));
    call.words[8] = ran.words[23] = ++launches;
    ran.longs[13] = (uint64_t)name;
    records[count++] = call;
    records[count++] = ran;
    return 0;
}

SUCCEEDS(cuptiGetCallbackName) SUCCEEDS(cuptiGetResultString)
int cuptiProfilerInitialize() { return NOT_ALLOWED; }
int cuptiActivityRegisterCallbacks(void *request, void *done) { complete = done; return 0; }
int cuptiActivityEnable() { is_tracing = 1; return 0; }
int cuptiActivityDisable() { is_tracing = 0; return 0; }
int cuptiActivityFlushAll() {
    complete(0, 0, records, sizeof records, count * sizeof(Record));
    return count = 0;
}
int cuptiActivityGetNextRecord(Record *first, size_t filled, Record **at) {
    *at = *at ? *at + 1 : first;
    return *at == first + filled / sizeof(Record);
}
