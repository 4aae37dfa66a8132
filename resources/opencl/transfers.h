/* Copies, fills and maps. Each has a category and a name, as in PyOpenCL's capture. */
typedef const size_t *sizes;

struct shared_block {
    uintptr_t start, bytes;
    struct shared_block *next;
};

static struct shared_block *shared_blocks;

static void log_transfer(uint64_t called, cl_command_queue queue, cl_event event, int is_programs,
                         const char *what, int is_blocking, size_t bytes) {
    struct record record = call_since(TRANSFER, called);
    record.numbers[0] = bytes;
    record.numbers[1] = is_blocking;
    if (is_programs) driver.clRetainEvent(event);
    log_command(&record, what, strlen(what), queue, event, is_blocking);
}

static void *SVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
    void *start = driver.clSVMAlloc(context, flags, bytes, alignment);
    struct shared_block *block = start ? malloc(sizeof *block) : NULL;
    if (block) {
        pthread_mutex_lock(&lock);
        *block = (struct shared_block){(uintptr_t)start, bytes, shared_blocks};
        shared_blocks = block;
        pthread_mutex_unlock(&lock);
    }
    return start;
}

/* The link to the block that holds the address, or the list's last link. Hold the lock. */
static struct shared_block **link_to(const void *address) {
    struct shared_block **link = &shared_blocks;
    while (*link && (uintptr_t)address - (*link)->start >= (*link)->bytes) link = &(*link)->next;
    return link;
}

static void forget_shared(void *start) {
    pthread_mutex_lock(&lock);
    struct shared_block **link = link_to(start), *block = *link;
    if (block) *link = block->next;
    pthread_mutex_unlock(&lock);
    free(block);
}

static void SVMFree(cl_context context, void *start) {
    forget_shared(start);
    driver.clSVMFree(context, start);
}

static cl_int EnqueueSVMFree(cl_command_queue queue, cl_uint count, void **starts,
                             void (*free_them)(cl_command_queue, cl_uint, void **, void *),
                             void *data, cl_uint waits, const cl_event *list, cl_event *event) {
    for (cl_uint i = 0; starts && i < count; i++) forget_shared(starts[i]);
    return driver.clEnqueueSVMFree(queue, count, starts, free_them, data, waits, list, event);
}

static const char *shared_copy(const void *to, const void *from) {
    pthread_mutex_lock(&lock);
    int is_to = *link_to(to) != NULL, is_from = *link_to(from) != NULL;
    pthread_mutex_unlock(&lock);
    if (is_to == is_from) return "copy:copy shared memory";
    return is_to ? "copy in:write shared memory" : "copy out:read shared memory";
}

#define VOLUME (region[0] * region[1] * region[2])
#define LIST(...) __VA_ARGS__

/* The function, what it is, whether it blocks, its bytes (0: not known), and the parameters and
 * arguments that stand between the queue and the events.
 */
#define TRANSFERS(X) \
    X(WriteBuffer, "copy in:write buffer", b, n, \
      (cl_mem m, cl_bool b, size_t at, size_t n, const void *p), (m, b, at, n, p)) \
    X(ReadBuffer, "copy out:read buffer", b, n, \
      (cl_mem m, cl_bool b, size_t at, size_t n, void *p), (m, b, at, n, p)) \
    X(WriteBufferRect, "copy in:write rectangle", b, VOLUME, \
      (cl_mem m, cl_bool b, sizes at, sizes host, sizes region, size_t r, size_t s, size_t hr, \
       size_t hs, const void *p), (m, b, at, host, region, r, s, hr, hs, p)) \
    X(ReadBufferRect, "copy out:read rectangle", b, VOLUME, \
      (cl_mem m, cl_bool b, sizes at, sizes host, sizes region, size_t r, size_t s, size_t hr, \
       size_t hs, void *p), (m, b, at, host, region, r, s, hr, hs, p)) \
    X(WriteImage, "copy in:write image", b, image_bytes(m, region), \
      (cl_mem m, cl_bool b, sizes at, sizes region, size_t r, size_t s, const void *p), \
      (m, b, at, region, r, s, p)) \
    X(ReadImage, "copy out:read image", b, image_bytes(m, region), \
      (cl_mem m, cl_bool b, sizes at, sizes region, size_t r, size_t s, void *p), \
      (m, b, at, region, r, s, p)) \
    X(CopyBuffer, "copy:copy buffer", 0, n, \
      (cl_mem m, cl_mem to, size_t at, size_t to_at, size_t n), (m, to, at, to_at, n)) \
    X(CopyBufferRect, "copy:copy rectangle", 0, VOLUME, \
      (cl_mem m, cl_mem to, sizes at, sizes to_at, sizes region, size_t r, size_t s, size_t tr, \
       size_t ts), (m, to, at, to_at, region, r, s, tr, ts)) \
    X(CopyImage, "copy:copy image", 0, image_bytes(m, region), \
      (cl_mem m, cl_mem to, sizes at, sizes to_at, sizes region), (m, to, at, to_at, region)) \
    X(CopyImageToBuffer, "copy:copy image to buffer", 0, image_bytes(m, region), \
      (cl_mem m, cl_mem to, sizes at, sizes region, size_t to_at), (m, to, at, region, to_at)) \
    X(CopyBufferToImage, "copy:copy buffer to image", 0, image_bytes(to, region), \
      (cl_mem m, cl_mem to, size_t at, sizes to_at, sizes region), (m, to, at, to_at, region)) \
    X(FillBuffer, "copy:fill buffer", 0, n, \
      (cl_mem m, const void *p, size_t each, size_t at, size_t n), (m, p, each, at, n)) \
    X(FillImage, "copy:fill image", 0, image_bytes(m, region), \
      (cl_mem m, const void *p, sizes at, sizes region), (m, p, at, region)) \
    X(UnmapMemObject, "copy in:unmap", 0, 0, (cl_mem m, void *p), (m, p)) \
    X(MigrateMemObjects, "copy:migrate", 0, 0, \
      (cl_uint count, const cl_mem *m, cl_mem_migration_flags f), (count, m, f)) \
    X(SVMMemcpy, shared_copy(to, p), b, n, \
      (cl_bool b, void *to, const void *p, size_t n), (b, to, p, n)) \
    X(SVMMemFill, "copy:fill shared memory", 0, n, \
      (void *to, const void *p, size_t each, size_t n), (to, p, each, n)) \
    X(SVMMap, "copy out:map shared memory", b, 0, \
      (cl_bool b, cl_map_flags f, void *p, size_t n), (b, f, p, n)) \
    X(SVMUnmap, "copy in:unmap shared memory", 0, 0, (void *p), (p)) \
    X(SVMMigrateMem, "copy:migrate", 0, 0, \
      (cl_uint count, const void **p, sizes n, cl_mem_migration_flags f), (count, p, n, f))

/* A map may move nothing, so it has no bytes. */
#define MAPS(X) \
    X(MapBuffer, "copy out:map buffer", b, 0, \
      (cl_mem m, cl_bool b, cl_map_flags f, size_t at, size_t n), (m, b, f, at, n)) \
    X(MapImage, "copy out:map image", b, 0, \
      (cl_mem m, cl_bool b, cl_map_flags f, sizes at, sizes region, size_t *r, size_t *s), \
      (m, b, f, at, region, r, s))

static size_t image_bytes(cl_mem image, sizes region) {
    size_t element = 0;
    driver.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof element, &element, NULL);
    return element * VOLUME;
}

#define DEFINE_TRANSFER(name, what, blocks, bytes, parameters, arguments) \
    static cl_int Enqueue##name(cl_command_queue queue, LIST parameters, cl_uint waits, \
                                const cl_event *list, cl_event *wanted) { \
        cl_event own, *event = wanted ? wanted : &own; \
        uint64_t called = now(); \
        cl_int status = driver.clEnqueue##name(queue, LIST arguments, waits, list, event); \
        if (!status) log_transfer(called, queue, *event, wanted != NULL, what, blocks, bytes); \
        return status; \
    }

#define DEFINE_MAP(name, what, blocks, bytes, parameters, arguments) \
    static void *Enqueue##name(cl_command_queue queue, LIST parameters, cl_uint waits, \
                               const cl_event *list, cl_event *wanted, cl_int *status) { \
        cl_event own, *event = wanted ? wanted : &own; \
        uint64_t called = now(); \
        void *mapped = driver.clEnqueue##name(queue, LIST arguments, waits, list, event, status); \
        if (mapped) log_transfer(called, queue, *event, wanted != NULL, what, blocks, bytes); \
        return mapped; \
    }

TRANSFERS(DEFINE_TRANSFER)
MAPS(DEFINE_MAP)
