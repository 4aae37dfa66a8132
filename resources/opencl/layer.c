/* An OpenCL layer that logs a program's builds, commands and waits, and changes none of them.
 * The loader takes it from OPENCL_LAYERS. It writes to the folder in LANESCOPE_OPENCL_LOGS.
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <errno.h>

#include "log.h"
#include "stacks.h"
#include "queues.h"
#include "transfers.h"

enum { LAYER_API_VERSION = 0x4240, LAYER_NAME = 0x4241 };
typedef void (*on_built)(cl_program, void *);

static cl_icd_dispatch layer;
static pthread_once_t first_launch = PTHREAD_ONCE_INIT;

static void log_launch(uint64_t called, cl_command_queue queue, cl_kernel kernel, cl_event event,
                       int is_programs, cl_uint dimensions, sizes range, sizes group) {
    struct record record = call_since(LAUNCH, called);
    record.numbers[5] = 1;
    for (cl_uint i = 0; group && i < dimensions && i < 3; i++) {
        record.numbers[i] = group[i];
        if (group[i]) record.numbers[5] *= (range[i] + group[i] - 1) / group[i];
    }
    cl_device_id device = NULL;
    cl_program program = NULL;
    size_t bytes = 1;
    driver.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    driver.clGetKernelWorkGroupInfo(
        kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof(cl_ulong), &record.numbers[3], NULL);
    driver.clGetKernelWorkGroupInfo(
        kernel, device, CL_KERNEL_PRIVATE_MEM_SIZE, sizeof(cl_ulong), &record.numbers[4], NULL);
    driver.clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &bytes);
    char name[bytes + 1];
    memset(name, 0, sizeof name);
    driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, bytes, name, NULL);
    record.program = (uintptr_t)program;
    if (is_programs) driver.clRetainEvent(event);
    log_command(&record, name, strlen(name), queue, event, 0);
}

/* Where counters are wanted, the folder has a pipe, which closes once they are being sampled. */
static void wait_for_sampler(void) {
    char path[PATH_MAX], byte;
    snprintf(path, sizeof path, "%.*s/gate", (int)(strrchr(log_path, '/') - log_path), log_path);
    int gate = open(path, O_RDONLY | O_CLOEXEC);
    if (gate < 0) return;
    while (read(gate, &byte, 1) < 0 && errno == EINTR) continue;
    close(gate);
}

static cl_int EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                   sizes offset, sizes range, sizes group, cl_uint waits,
                                   const cl_event *list, cl_event *wanted) {
    int runs = range != NULL; /* an empty range runs nothing */
    for (cl_uint i = 0; runs && i < dimensions && dimensions <= 3; i++) runs = range[i] != 0;
    cl_event own, *event = wanted || !runs ? wanted : &own;
    pthread_once(&first_launch, wait_for_sampler);
    uint64_t called = now();
    cl_int status = driver.clEnqueueNDRangeKernel(
        queue, kernel, dimensions, offset, range, group, waits, list, event);
    if (runs && !status) {
        log_launch(called, queue, kernel, *event, !!wanted, dimensions, range, group);
    }
    return status;
}

static cl_int EnqueueTask(cl_command_queue queue, cl_kernel kernel, cl_uint waits,
                          const cl_event *list, cl_event *wanted) {
    cl_event own, *event = wanted ? wanted : &own;
    pthread_once(&first_launch, wait_for_sampler);
    uint64_t called = now();
    cl_int status = driver.clEnqueueTask(queue, kernel, waits, list, event);
    if (!status) log_launch(called, queue, kernel, *event, !!wanted, 1, &(size_t){1}, &(size_t){1});
    return status;
}

static void log_wait(uint64_t called, const char *name) {
    struct record record = call_since(WAIT, called);
    append(&record, name, strlen(name));
    read_all_events(0);
}

static cl_int Finish(cl_command_queue queue) {
    uint64_t called = now();
    cl_int status = driver.clFinish(queue);
    log_wait(called, "finish");
    return status;
}

static cl_int WaitForEvents(cl_uint count, const cl_event *events) {
    uint64_t called = now();
    cl_int status = driver.clWaitForEvents(count, events);
    log_wait(called, "wait for events");
    return status;
}

/* NVIDIA's binaries are PTX. Other drivers are not asked, as some would compile to answer. */
static void print_ptx(FILE *stream, cl_program program) {
    enum { MOST_DEVICES = 64 };
    cl_device_id devices[MOST_DEVICES];
    size_t bytes[MOST_DEVICES] = {0}, built = 0;
    char *binaries[MOST_DEVICES] = {0};
    if (driver.clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL)) return;
    if (!is_nvidias(devices[0])) return;
    driver.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, bytes, NULL);
    while (built < MOST_DEVICES - 1 && !bytes[built]) built++;
    for (size_t i = 0; i < MOST_DEVICES; i++) binaries[i] = bytes[i] ? calloc(bytes[i] + 1, 1) : 0;
    driver.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL);
    if (binaries[built] && strstr(binaries[built], ".version")) fputs(binaries[built], stream);
    for (size_t i = 0; i < MOST_DEVICES; i++) free(binaries[i]);
}

/* Its text is the step, the options, the addresses of the linked parts, the source and the PTX. */
static void log_build(uint64_t called, const char *step, cl_program program, const char *options,
                      cl_uint count, const cl_program *parts) {
    struct record record = call_since(BUILD, called);
    record.program = (uintptr_t)program;
    size_t bytes = 0;
    driver.clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &bytes);
    size_t length = 0;
    char *source = calloc(bytes + 1, 1), *text = NULL;
    FILE *stream = source ? open_memstream(&text, &length) : NULL;
    if (stream) {
        driver.clGetProgramInfo(program, CL_PROGRAM_SOURCE, bytes, source, NULL);
        fprintf(stream, "%s%c%s%c", step, 0, options ? options : "", 0);
        for (cl_uint i = 0; i < count; i++) fprintf(stream, "%p ", (void *)parts[i]);
        fprintf(stream, "%c%s%c", 0, source, 0);
        print_ptx(stream, program);
        if (fclose(stream) == 0) append(&record, text, length);
    }
    free(text);
    free(source);
}

static cl_int BuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                           const char *options, on_built notify, void *data) {
    uint64_t called = now();
    cl_int status = driver.clBuildProgram(program, count, devices, options, notify, data);
    if (!status) log_build(called, "build", program, options, 0, NULL);
    return status;
}

static cl_int CompileProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                             const char *options, cl_uint header_count, const cl_program *headers,
                             const char **names, on_built notify, void *data) {
    uint64_t called = now();
    cl_int status = driver.clCompileProgram(
        program, count, devices, options, header_count, headers, names, notify, data);
    if (!status) log_build(called, "compile", program, options, 0, NULL);
    return status;
}

static cl_program LinkProgram(cl_context context, cl_uint count, const cl_device_id *devices,
                              const char *options, cl_uint part_count, const cl_program *parts,
                              on_built notify, void *data, cl_int *status) {
    uint64_t called = now();
    cl_program program = driver.clLinkProgram(
        context, count, devices, options, part_count, parts, notify, data, status);
    if (program) log_build(called, "link", program, options, part_count, parts);
    return program;
}

static cl_kernel CreateKernel(cl_program program, const char *name, cl_int *status) {
    uint64_t called = now();
    cl_kernel kernel = driver.clCreateKernel(program, name, status);
    if (kernel) {
        struct record record = call_since(CREATE, called);
        record.program = (uintptr_t)program;
        append(&record, name, strlen(name));
    }
    return kernel;
}

/* A forked child gets a log of its own, and leaves its parent's events alone. */
static void start_afresh(void) {
    pthread_mutex_init(&lock, NULL);
    header = NULL;
    queues = NULL;
    memset(stacks_known, 0, sizeof stacks_known);
    memset(recent, 0, sizeof recent);
}

cl_int clGetLayerInfo(cl_uint name, size_t room, void *value, size_t *needed) {
    if (name == LAYER_NAME) return answer("Lanescope", sizeof "Lanescope", room, value, needed);
    if (name != LAYER_API_VERSION) return CL_INVALID_VALUE;
    return answer(&(cl_uint){100}, sizeof(cl_uint), room, value, needed);
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *below, cl_uint *entries_given,
                   const cl_icd_dispatch **given) {
    const char *folder = getenv("LANESCOPE_OPENCL_LOGS");
    if (!folder || strlen(folder) + 16 > sizeof log_path) return CL_INVALID_VALUE;
    if (entries > sizeof driver / sizeof(void *)) entries = sizeof driver / sizeof(void *);
    memcpy(&driver, below, entries * sizeof(void *));
    layer = driver;
#define WRAP(name) layer.cl##name = name;
#define WRAP_ENQUEUE(name, ...) WRAP(Enqueue##name)
    WRAP(CreateCommandQueue) WRAP(CreateCommandQueueWithProperties) WRAP(ReleaseCommandQueue)
    WRAP(GetCommandQueueInfo) WRAP(GetEventProfilingInfo) WRAP(GetEventInfo)
    WRAP(BuildProgram) WRAP(CompileProgram) WRAP(LinkProgram) WRAP(CreateKernel)
    WRAP(EnqueueNDRangeKernel) WRAP(EnqueueTask) WRAP(Finish) WRAP(WaitForEvents)
    WRAP(SVMAlloc) WRAP(SVMFree) WRAP(EnqueueSVMFree)
    TRANSFERS(WRAP_ENQUEUE) MAPS(WRAP_ENQUEUE)
    if (!header) {
        sprintf(log_path, "%s/", folder);
        open_log();
        pthread_atfork(NULL, NULL, start_afresh);
    }
    *entries_given = entries;
    *given = &layer;
    return CL_SUCCESS;
}

/* Newer loaders reject a layer without it. */
cl_int clInitLayerWithProperties(cl_uint entries, const cl_icd_dispatch *below,
                                 cl_uint *entries_given, const cl_icd_dispatch **given,
                                 const cl_ulong *properties) {
    (void)properties;
    return clInitLayer(entries, below, entries_given, given);
}
