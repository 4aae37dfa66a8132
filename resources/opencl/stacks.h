/* Who made a call. Each distinct stack is logged once, and commands carry its hash. */
#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

enum { MOST_FRAMES = 12, STACKS_KNOWN = 4096, STACKS_RECENT = 32 };

struct stack {
    void *top; /* NULL where it cannot be recognised again */
    uint64_t hash;
    int count;
    uintptr_t returns[MOST_FRAMES], *slots[MOST_FRAMES]; /* addresses, and where they lie */
};

static uint64_t stacks_known[STACKS_KNOWN];
static __thread struct stack recent[STACKS_RECENT];

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *to) {
    struct stack *stack = to;
    uintptr_t address = _Unwind_GetIP(frame), *slot = (uintptr_t *)_Unwind_GetCFA(frame) - 1;
    if (!address) return _URC_END_OF_STACK;
    stack->hash = (stack->hash ^ address) * 0x9E3779B97F4A7C15ull;
    stack->returns[stack->count] = address;
    stack->slots[stack->count] = slot;
    if (stack->count && *slot != address) stack->top = NULL; /* only x86 keeps it there */
    return ++stack->count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Its text has an address and a file for each frame. */
static void log_frames(const struct stack *stack) {
    char *text = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&text, &bytes);
    for (int i = 0; stream && i < stack->count; i++) {
        Dl_info info;
        struct link_map *module;
        uintptr_t call = stack->returns[i] - 1; /* not the instruction after it */
        if (!dladdr1((void *)call, &info, (void **)&module, RTLD_DL_LINKMAP)) continue;
        char *path = realpath(*module->l_name ? module->l_name : "/proc/self/exe", NULL);
        if (path) fprintf(stream, "%zx %s%c", (size_t)(call - module->l_addr), path, 0);
        free(path);
    }
    struct record record = {STACK, .stack = stack->hash};
    if (stream && fclose(stream) == 0) append(&record, text, bytes);
    free(text);
}

/* Unwinding takes as long as a small launch. So a recent stack is recognised by its depth, and by
 * its return addresses lying where they did. The first frame is this function's own.
 */
static __attribute__((noinline)) uint64_t log_stack(void) {
    static __thread unsigned made;
    void *top = __builtin_frame_address(0);
    for (const struct stack *each = recent, *end = each + STACKS_RECENT; each < end; each++) {
        int same = 1;
        if (each->top != top) continue;
        while (same < each->count && *each->slots[same] == each->returns[same]) same++;
        if (same == each->count) return each->hash;
    }
    struct stack *stack = &recent[made++ % STACKS_RECENT];
    *stack = (struct stack){top, .hash = 1};
    _Unwind_Backtrace(add_frame, stack);
    uint64_t *known = &stacks_known[(stack->hash >> 32) % STACKS_KNOWN];
    if (__atomic_load_n(known, __ATOMIC_ACQUIRE) != stack->hash) {
        log_frames(stack);
        __atomic_store_n(known, stack->hash, __ATOMIC_RELEASE);
    }
    return stack->hash;
}

/* For a call that has just returned. */
static struct record call_since(enum kind kind, uint64_t called) {
    struct record record = {kind, .called = called, .returned = now()};
    record.thread = (uint64_t)pthread_self();
    record.stack = log_stack();
    return record;
}
