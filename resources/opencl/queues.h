/* Queues, which always keep times but do not show it, and the events that are still to be read.
 *
 * Events are polled, mostly after the program's own waits. A callback for each would make some
 * drivers slower, and so change what is measured.
 */
enum { MOST_PROPERTIES = 32, POLL_EVERY = 256, UUID = 0x106A };

struct pending {
    cl_event event;
    struct record *record;
    struct pending *next;
};

struct queue {
    cl_command_queue handle;
    int hides_times; /* the program did not ask for them */
    cl_queue_properties given[MOST_PROPERTIES];
    size_t given_count;
    struct pending *first, *last;
    struct queue *next;
};

static cl_icd_dispatch driver;
static struct queue *queues; /* it only grows, at its head */

static void read_events(struct queue *queue, int is_exiting) {
    pthread_mutex_lock(&lock);
    struct pending *first = queue->first, *last = queue->last;
    queue->first = queue->last = NULL;
    pthread_mutex_unlock(&lock);
    while (first) {
        cl_int state = -1;
        driver.clGetEventInfo(
            first->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (state > CL_COMPLETE && !is_exiting) break;
        const cl_profiling_info names[] = {
            CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END};
        for (int i = 0; i < 3 && state == CL_COMPLETE; i++) {
            state = driver.clGetEventProfilingInfo(
                first->event, names[i], sizeof(uint64_t), &first->record->times[i], NULL);
        }
        if (!is_exiting) driver.clReleaseEvent(first->event);
        struct pending *done = first;
        first = first->next;
        free(done);
    }
    if (!first) return;
    pthread_mutex_lock(&lock);
    last->next = queue->first;
    queue->first = first;
    if (!queue->last) queue->last = last;
    pthread_mutex_unlock(&lock);
}

static void read_all_events(int is_exiting) {
    struct queue *queue = __atomic_load_n(&queues, __ATOMIC_ACQUIRE);
    for (; queue; queue = queue->next) read_events(queue, is_exiting);
}

static void read_at_exit(void) { read_all_events(1); }

static struct queue *known_queue(cl_command_queue handle) {
    struct queue *queue = __atomic_load_n(&queues, __ATOMIC_ACQUIRE);
    while (queue && queue->handle != handle) queue = queue->next;
    return queue;
}

static int is_nvidias(cl_device_id device) {
    cl_platform_id platform = NULL;
    char name[256] = "";
    driver.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    driver.clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    return strcmp(name, "NVIDIA CUDA") == 0;
}

static struct queue *add_queue(cl_command_queue handle) {
    cl_device_id device = NULL;
    cl_platform_id platform = NULL;
    cl_uint units = 0;
    char name[256] = "", vendor[256] = "", version[256] = "", text[3 * 256];
    driver.clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    driver.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    driver.clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    driver.clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    driver.clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version, version, NULL);
    driver.clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof vendor, vendor, NULL);
    int bytes = snprintf(text, sizeof text, "%s%c%s%c%s", name, 0, vendor, 0, version);
    struct record record = {QUEUE, .queue = (uintptr_t)handle, .numbers = {units}};
    if (is_nvidias(device)) driver.clGetDeviceInfo(device, UUID, 16, &record.numbers[1], NULL);
    append(&record, text, bytes);

    struct queue *queue = known_queue(handle); /* a new queue may have a released one's address */
    if (queue || !(queue = calloc(1, sizeof *queue))) return queue;
    queue->handle = handle;
    pthread_mutex_lock(&lock);
    queue->next = queues;
    __atomic_store_n(&queues, queue, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    if (!queue->next) atexit(read_at_exit); /* after the driver's own, so that it runs before */
    return queue;
}

/* Logs a command, and takes over one reference to its event. */
static void log_command(struct record *command, const char *text, size_t text_bytes,
                        cl_command_queue handle, cl_event event, int has_waited) {
    static unsigned count;
    struct queue *queue = known_queue(handle);
    if (!queue) queue = add_queue(handle); /* an extension's function made it */
    command->queue = (uintptr_t)handle;
    struct record *record = append(command, text, text_bytes);
    struct pending *pending = record && queue ? malloc(sizeof *pending) : NULL;
    if (pending) {
        *pending = (struct pending){event, record, NULL};
        pthread_mutex_lock(&lock);
        *(queue->last ? &queue->last->next : &queue->first) = pending;
        queue->last = pending;
        pthread_mutex_unlock(&lock);
    } else {
        driver.clReleaseEvent(event);
    }
    if (has_waited || __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED) % POLL_EVERY == 0) {
        read_all_events(0);
    }
}

static cl_command_queue CreateCommandQueue(
    cl_context context, cl_device_id device, cl_command_queue_properties given, cl_int *status) {
    cl_command_queue handle =
        driver.clCreateCommandQueue(context, device, given | CL_QUEUE_PROFILING_ENABLE, status);
    struct queue *queue = handle ? add_queue(handle) : NULL;
    if (queue) {
        queue->hides_times = !(given & CL_QUEUE_PROFILING_ENABLE);
        queue->given_count = 0;
    }
    return handle;
}

static cl_command_queue CreateCommandQueueWithProperties(
    cl_context context, cl_device_id device, const cl_queue_properties *given, cl_int *status) {
    size_t count = 0, flags_at = 0;
    for (; given && given[count]; count += 2) {
        if (given[count] == CL_QUEUE_PROPERTIES) flags_at = count + 1;
    }
    cl_queue_properties timed[count + 3];
    memset(timed, 0, sizeof timed);
    for (size_t i = 0; i < count; i++) timed[i] = given[i];
    if (!flags_at) timed[count] = CL_QUEUE_PROPERTIES, flags_at = count + 1;
    int hides_times = !(timed[flags_at] & CL_QUEUE_PROFILING_ENABLE);
    timed[flags_at] |= CL_QUEUE_PROFILING_ENABLE;
    cl_command_queue handle =
        driver.clCreateCommandQueueWithProperties(context, device, timed, status);
    struct queue *queue = handle ? add_queue(handle) : NULL;
    if (queue) {
        queue->hides_times = hides_times;
        queue->given_count = given && count < MOST_PROPERTIES ? count + 1 : 0;
        for (size_t i = 0; i < queue->given_count; i++) queue->given[i] = given[i];
    }
    return handle;
}

static cl_int answer(const void *data, size_t bytes, size_t room, void *value, size_t *needed) {
    if (value && room < bytes) return CL_INVALID_VALUE;
    if (value) memcpy(value, data, bytes);
    if (needed) *needed = bytes;
    return CL_SUCCESS;
}

static cl_int GetCommandQueueInfo(
    cl_command_queue handle, cl_command_queue_info name, size_t room, void *value, size_t *needed) {
    struct queue *queue = known_queue(handle);
    int hides_times = queue && queue->hides_times;
    if (hides_times && name == CL_QUEUE_PROPERTIES_ARRAY) {
        cl_int status = driver.clGetCommandQueueInfo(handle, name, 0, NULL, &(size_t){0});
        size_t bytes = queue->given_count * sizeof *queue->given;
        return status ? status : answer(queue->given, bytes, room, value, needed);
    }
    cl_int status = driver.clGetCommandQueueInfo(handle, name, room, value, needed);
    if (hides_times && name == CL_QUEUE_PROPERTIES && value && !status) {
        *(cl_command_queue_properties *)value &= ~(cl_bitfield)CL_QUEUE_PROFILING_ENABLE;
    }
    return status;
}

static cl_int GetEventProfilingInfo(
    cl_event event, cl_profiling_info name, size_t room, void *value, size_t *needed) {
    cl_command_queue handle = NULL;
    driver.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof handle, &handle, NULL);
    struct queue *queue = known_queue(handle);
    if (queue && queue->hides_times) return CL_PROFILING_INFO_NOT_AVAILABLE;
    return driver.clGetEventProfilingInfo(event, name, room, value, needed);
}

/* A program that polls has waited too. */
static cl_int GetEventInfo(
    cl_event event, cl_event_info name, size_t room, void *value, size_t *needed) {
    cl_int status = driver.clGetEventInfo(event, name, room, value, needed);
    int is_state = name == CL_EVENT_COMMAND_EXECUTION_STATUS && value && !status;
    if (is_state && *(cl_int *)value == CL_COMPLETE) read_all_events(0);
    return status;
}

/* Events that are held would keep the queue and its context alive. */
static cl_int ReleaseCommandQueue(cl_command_queue handle) {
    read_all_events(0);
    return driver.clReleaseCommandQueue(handle);
}
