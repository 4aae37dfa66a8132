// The pool's worker threads, and the arenas that calls keep their Funcs in.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

enum { STACK_BYTES = 16 << 20, HUGE_PAGE = 2 << 20 };

struct Worker {
    sem_t alarm;
    pthread_t handle;
    jmp_buf *end;
};

extern HIDDEN struct Pool ls_pool;
HIDDEN void *ls_worker(struct Thread *thread);
int halide_get_num_threads(void) __attribute__((weak));

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Worker workers[MAX_THREADS];
static int started = 1;  // the caller is thread 0
static int usual_threads, halides_usual_threads;
static bool is_stopping;
static struct Arena *idle_arenas;

static void before_fork(void) { pthread_mutex_lock(&lock); }

static void after_fork(void) { pthread_mutex_unlock(&lock); }

// A child has the pool's state, but none of its threads.
static void in_child(void) {
    memset(&ls_pool, 0, sizeof ls_pool);
    started = 1;
    after_fork();
}

static void set_up(void) {
    const char *asked = getenv("HL_NUM_THREADS");
    cpu_set_t cores;
    usual_threads = halides_usual_threads = asked ? atoi(asked) : 0;
    if (usual_threads < 1) {
        usual_threads = halides_usual_threads = sysconf(_SC_NPROCESSORS_ONLN);
        if (!sched_getaffinity(0, sizeof cores, &cores)) usual_threads = CPU_COUNT(&cores);
    }
    pthread_atfork(before_fork, after_fork, in_child);
}

SHARED int ls_sleep(struct Worker *worker, int waits) {
    while (sem_wait(&worker->alarm)) {}
    if (__atomic_load_n(&is_stopping, __ATOMIC_SEQ_CST)) longjmp(*worker->end, 1);
    return waits;
}

SHARED void ls_wake(struct Worker *worker) { sem_post(&worker->alarm); }

SHARED int64_t ls_native_id(void) { return 0; }

static void *work(void *thread) {
    jmp_buf end;
    workers[((struct Thread *)thread)->index].end = &end;
    return setjmp(end) ? NULL : ls_worker(thread);
}

static bool start_worker(int index) {
    struct Thread *thread = &ls_pool.workers[index];
    pthread_attr_t attributes;
    thread->index = index;
    thread->alarm = &workers[index];
    sem_init(&workers[index].alarm, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int failed = pthread_create(&workers[index].handle, &attributes, work, thread);
    pthread_attr_destroy(&attributes);
    return !failed;
}

// Returns how many threads a call may use.
SHARED int ls_start_workers(void) {
    pthread_once(&once, set_up);
    int wanted = halide_get_num_threads ? halide_get_num_threads() : 0;
    if (wanted < 1 || wanted == halides_usual_threads) wanted = usual_threads;
    if (wanted > MAX_THREADS) wanted = MAX_THREADS;
    pthread_mutex_lock(&lock);
    if (is_stopping) wanted = 1;
    while (started < wanted && start_worker(started)) started++;
    if (wanted > started) wanted = started;
    pthread_mutex_unlock(&lock);
    return wanted;
}

static void free_arena(struct Arena *arena) {
    munmap(arena->mapping, arena->mapped);
    free(arena);
}

static struct Arena *new_arena(size_t size) {
    struct Arena *arena = calloc(1, sizeof *arena);
    if (!arena) return NULL;
    bool is_huge = size >= HUGE_PAGE / 2;  // whole huge pages spare the TLB
    arena->size = size;
    arena->mapped = is_huge ? (size / HUGE_PAGE + 2) * HUGE_PAGE : size;
    arena->mapping = mmap(NULL, arena->mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena->mapping == MAP_FAILED) return free(arena), NULL;
    arena->memory = arena->mapping + (is_huge ? -(uintptr_t)arena->mapping % HUGE_PAGE : 0);
    if (is_huge) madvise(arena->mapping, arena->mapped, MADV_HUGEPAGE);
    return arena;
}

// There are never more arenas than there have been calls at once.
SHARED struct Arena *ls_take_arena(size_t size) {
    pthread_once(&once, set_up);
    pthread_mutex_lock(&lock);
    struct Arena *arena = idle_arenas;
    if (arena) idle_arenas = arena->next;
    pthread_mutex_unlock(&lock);
    if (arena && arena->size >= size) return arena;
    if (arena) free_arena(arena);
    return new_arena(size);
}

SHARED void ls_return_arena(struct Arena *arena) {
    pthread_mutex_lock(&lock);
    arena->next = idle_arenas;
    idle_arenas = arena;
    pthread_mutex_unlock(&lock);
}

// In a shared library, the workers' code is about to be unmapped.
__attribute__((destructor)) static void stop(void) {
    pthread_mutex_lock(&lock);
    __atomic_store_n(&is_stopping, true, __ATOMIC_SEQ_CST);
    for (struct Arena *arena; (arena = idle_arenas); free_arena(arena)) idle_arenas = arena->next;
    int count = started;
    pthread_mutex_unlock(&lock);
    for (int i = 1; i < count; i++) sem_post(&workers[i].alarm);
    for (int i = 1; i < count; i++) pthread_join(workers[i].handle, NULL);
}
