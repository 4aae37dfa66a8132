/* What host programs do beyond the plain case. argv[1] names a function, which prints what it sees. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *source = "__kernel void add(__global int *a, __local int *t) {"
                            "    t[0] = N; a[get_global_id(0)] += t[0]; }";
static cl_device_id device;
static cl_context context;
static cl_program program;
static const size_t one = 1, none = 0;

static cl_command_queue new_queue(cl_bitfield flags) {
    cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, flags, 0};
    return clCreateCommandQueueWithProperties(context, device, flags ? properties : NULL, NULL);
}

static cl_kernel new_kernel(cl_mem *data) {
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    *data = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}, NULL);
    clSetKernelArg(kernel, 0, sizeof *data, data);
    clSetKernelArg(kernel, 1, 64, NULL);
    return kernel;
}

static void launch(cl_command_queue queue, cl_kernel kernel, int times) {
    while (times--) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
}

static void events(void) {
    for (int is_timed = 0; is_timed < 2; is_timed++) {
        cl_command_queue queue = new_queue(is_timed ? CL_QUEUE_PROFILING_ENABLE : 0);
        cl_mem data;
        cl_kernel kernel = new_kernel(&data);
        cl_event gate = clCreateUserEvent(context, NULL), ran;
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 1, &gate, &ran);
        cl_int refused = clEnqueueNDRangeKernel(queue, kernel, 9, NULL, &one, NULL, 0, NULL, NULL);
        clSetUserEventStatus(gate, CL_COMPLETE); /* reached only if nothing waited */
        clWaitForEvents(1, &ran);
        cl_ulong end, flags;
        cl_int status = clGetEventProfilingInfo(ran, CL_PROFILING_COMMAND_END, 8, &end, NULL);
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
        printf("%d %d %d %d\n", refused, status, (int)flags, clReleaseEvent(ran));
        clReleaseCommandQueue(queue);
    }
}

static void *work(void *sum) {
    cl_command_queue queue = new_queue(0);
    cl_mem data;
    launch(queue, new_kernel(&data), 700);
    clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof(int), sum, 0, NULL, NULL);
    return NULL;
}

static void threads(void) {
    pthread_t ids[3];
    int sums[3];
    for (int i = 0; i < 3; i++) pthread_create(&ids[i], NULL, work, &sums[i]);
    for (int i = 0; i < 3; i++) pthread_join(ids[i], NULL), printf("%d\n", sums[i]);
}

static void forms(void) {
    cl_command_queue queue = new_queue(0);
    cl_mem data;
    cl_kernel kernel = new_kernel(&data);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &none, NULL, 0, NULL, NULL);
    launch(queue, kernel, 1);
    clSetKernelArg(kernel, 1, 4096, NULL);
    launch(queue, kernel, 1);

    cl_program part = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clCompileProgram(part, 0, NULL, "-DN=2", 0, NULL, NULL, NULL, NULL);
    program = clLinkProgram(context, 0, NULL, "", 1, &part, NULL, NULL, NULL);
    launch(queue, new_kernel(&data), 3);

    char host[512] = "shared", *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 1024, 0);
    clEnqueueSVMMemcpy(queue, CL_TRUE, shared + 512, host, 512, 0, NULL, NULL);
    clEnqueueSVMMemcpy(queue, CL_TRUE, host, shared + 513, 256, 0, NULL, NULL);
    clEnqueueFillBuffer(queue, data, &(int){7}, sizeof(int), 0, sizeof(int), 0, NULL, NULL);
    clFinish(queue);
    puts(host);
}

static void child(char *self) {
    cl_command_queue queue = new_queue(0);
    cl_mem data;
    launch(queue, new_kernel(&data), 1);
    clFinish(queue);
    if (!fork()) exit(0);
    if (!fork()) execl(self, self, "events", NULL);
    while (wait(NULL) > 0) continue;
}

static void ending(int number) {
    cl_command_queue queue = new_queue(0);
    cl_mem data;
    launch(queue, new_kernel(&data), 4);
    clFinish(queue);
    if (number == SIGINT) kill(getppid(), number), pause();
    raise(number);
}

int main(int count, char **words) {
    cl_platform_id platform;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (count < 2 || clBuildProgram(program, 0, NULL, "-DN=1", NULL, NULL)) return 3;
    if (!strcmp(words[1], "events")) events();
    if (!strcmp(words[1], "threads")) threads();
    if (!strcmp(words[1], "forms")) forms();
    if (!strcmp(words[1], "child")) child(words[0]);
    if (!strcmp(words[1], "crash")) ending(SIGKILL);
    if (!strcmp(words[1], "endless")) ending(SIGINT);
    return 0;
}
