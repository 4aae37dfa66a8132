/* The layer's log: a file for each process, mapped into memory so that a crash loses none of it.
 * engine/runtime/opencl/layer_log.py reads it.
 */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MOST_BYTES = 128 << 20, GROWTH = 256 << 10 };
enum kind { STACK, QUEUE, BUILD, WAIT, TRANSFER, LAUNCH, CREATE };

struct header {
    uint64_t used, dropped;
};

/* Its text follows it, padded to 8 bytes. */
struct record {
    uint32_t kind, text_bytes;
    uint64_t queue, program, stack, thread;
    uint64_t called, returned; /* CLOCK_MONOTONIC */
    uint64_t numbers[6];
    uint64_t times[3]; /* queued, start and end, filled in later */
};

/* Never held across a call to the driver, which may hold its own while it runs a callback. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct header *header;
static char log_path[PATH_MAX];
static size_t log_room;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

/* No descriptor stays open, since the program may close or count them. */
static int grow_log(size_t bytes) {
    if (bytes > MOST_BYTES) return 0;
    size_t room = (bytes + GROWTH - 1) / GROWTH * GROWTH;
    int file = open(log_path, O_RDWR | O_CLOEXEC);
    if (file < 0) return 0;
    if (posix_fallocate(file, log_room, room - log_room) == 0) log_room = room;
    close(file);
    return bytes <= log_room;
}

static void open_log(void) {
    int file = -1;
    char *suffix = strrchr(log_path, '/');
    if (suffix) {
        strcpy(suffix, "/XXXXXX.log");
        file = mkostemps(log_path, 4, O_CLOEXEC);
    }
    if (file < 0) return;
    log_room = 0;
    void *memory = MAP_FAILED;
    if (grow_log(GROWTH)) memory = mmap(0, MOST_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (memory == MAP_FAILED) return;
    header = memory;
    header->used = sizeof *header;
}

/* Gives the record's place in the log, or NULL. Once one has been dropped, all later ones are. */
static struct record *append(const struct record *record, const char *text, size_t text_bytes) {
    size_t bytes = sizeof *record + (text_bytes + 7) / 8 * 8;
    struct record *kept = NULL;
    pthread_mutex_lock(&lock);
    if (!header) open_log();
    if (header) {
        size_t end = header->used + bytes;
        if (!header->dropped && (end <= log_room || grow_log(end))) {
            kept = (struct record *)((char *)header + header->used);
            *kept = *record;
            kept->text_bytes = text_bytes;
            memcpy(kept + 1, text, text_bytes);
            __atomic_store_n(&header->used, end, __ATOMIC_RELEASE);
        } else if (record->kind >= BUILD) {
            header->dropped++;
        }
    }
    pthread_mutex_unlock(&lock);
    return kept;
}
