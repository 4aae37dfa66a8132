// Gives each call to the variant that was made for it, or else to Halide's general code.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "library.h"

enum { MOST_VALUES = 64, LONGEST_MESSAGE = 4096 };

struct Run {
    struct Call call;
    const struct Variant *variant;
    void *user_context;
    const struct Message *failure;
    char text[LONGEST_MESSAGE];
};

HIDDEN void ls_run(struct Call *call);

// Halide's runtime keeps its hooks here. Each is null in a program without that runtime.
extern void *custom_do_par_for __asm__("_ZN6Halide7Runtime8Internal17custom_do_par_forE") __attribute__((weak));
extern void *custom_do_task __asm__("_ZN6Halide7Runtime8Internal14custom_do_taskE") __attribute__((weak));
extern char halide_default_do_par_for[] __attribute__((weak)), halide_default_do_task[] __attribute__((weak));

static bool has_own_threads(void) {
    return (&custom_do_par_for && custom_do_par_for != halide_default_do_par_for) ||
           (&custom_do_task && custom_do_task != halide_default_do_task);
}

static _Thread_local uint64_t heard[MOST_VALUES];
static _Thread_local int heard_count;

SHARED void ls_on_value(struct Thread *thread, uint64_t bits) {
    (void)thread;
    if (heard_count < MOST_VALUES) heard[heard_count++] = bits;
}

static int append_value(char *text, size_t room, char kind, uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    switch (kind) {
    case 1: return snprintf(text, room, "%lld", (long long)bits);
    case 2: return snprintf(text, room, "%llu", (unsigned long long)bits);
    case 3: return snprintf(text, room, "%f", number);
    case 4: return snprintf(text, room, "%e", number);
    case 5: return snprintf(text, room, "%s", bits & 1 ? "true" : "false");
    default: return snprintf(text, room, "0x%llx", (unsigned long long)bits);
    }
}

SHARED void ls_on_message(struct Thread *thread, int64_t index) {
    struct Run *run = thread->call;
    const struct Message *message = &run->variant->messages[index];
    char text[LONGEST_MESSAGE];
    size_t length = 0;
    int used = 0;
    for (const char *at = message->text; *at && length < sizeof text - 1; at++) {
        if ((unsigned char)*at > 6) {
            text[length++] = *at;
        } else if (used < heard_count) {
            length += append_value(text + length, sizeof text - length, *at, heard[used++]);
        }
    }
    text[length < sizeof text ? length : sizeof text - 1] = 0;
    heard_count = 0;
    if (!message->code) {
        halide_print(run->user_context, text);
    } else if (!__atomic_exchange_n(&run->call.failed, 1, __ATOMIC_SEQ_CST)) {
        run->failure = message;
        strcpy(run->text, text);
    }
}

static int fail(void *user_context, int code, const char *format, ...) {
    char text[LONGEST_MESSAGE];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    halide_error(user_context, text);
    return code;
}

// The error code for a buffer that no variant can take, and why.
static int fault_of(const struct Buffer *expected, const halide_buffer_t *buffer, const char **why) {
    if (!buffer) return *why = "is null", BUFFER_IS_NULL;
    if (!buffer->host && !buffer->device) return 0;  // a bounds query
    if (memcmp(&buffer->type, &expected->type, sizeof buffer->type)) return *why = "has the wrong type", BAD_TYPE;
    if (buffer->dimensions != expected->dimensions) return *why = "has the wrong number of dimensions", BAD_DIMENSIONS;
    if (buffer->flags & halide_buffer_flag_device_dirty) return *why = "is dirty on a device", DEVICE_DIRTY;
    if (!buffer->host) return *why = "has a null host pointer", HOST_IS_NULL;
    if ((uintptr_t)buffer->host % expected->alignment) return *why = "is not aligned", UNALIGNED;
    return 0;
}

static uint64_t bits_of(const struct Value *value, void **args) {
    uint64_t bits = 0;
    const halide_buffer_t *buffer = args[value->argument];
    if (value->is_element && !buffer->host) return ~value->bits;
    memcpy(&bits, value->is_element ? buffer->host + value->offset : args[value->argument], value->bytes);
    return bits;
}

// An output may share memory only as it did in the call that was checked.
static bool overlaps_otherwise(const struct Library *library, const struct Layout *layouts, void **args) {
    for (int i = 0; i < library->buffer_count; i++) {
        if (!library->buffers[i].is_output) continue;
        const halide_buffer_t *output = args[library->buffers[i].argument];
        for (int j = 0; j < i; j++) {
            const halide_buffer_t *other = args[library->buffers[j].argument];
            const struct Layout *a = &layouts[i], *b = &layouts[j];
            int64_t distance = (int64_t)((uintptr_t)output->host - (uintptr_t)other->host);
            bool is_apart = distance + a->high <= b->low || distance + a->low >= b->high;
            if (!is_apart && (a->block != b->block || distance != a->offset - b->offset)) return true;
        }
    }
    return false;
}

// In a bounds query, only the outputs' regions and the Params must be the variant's.
static bool fits(const struct Library *library, const struct Variant *variant, void **args, bool is_query) {
    for (int i = 0; i < library->buffer_count; i++) {
        const struct Buffer *expected = &library->buffers[i];
        const halide_buffer_t *buffer = args[expected->argument];
        if (buffer->dimensions != expected->dimensions) return false;
        for (int d = 0; d < expected->dimensions && (expected->is_output || !is_query); d++) {
            const halide_dimension_t *a = &buffer->dim[d], *b = &variant->layouts[i].dim[d];
            if (a->min != b->min || a->extent != b->extent || (a->stride != b->stride && !is_query)) return false;
        }
    }
    for (int i = 0; i < library->value_count; i++) {
        const struct Value *value = &variant->values[i];
        if (value->is_fixed && bits_of(value, args) != value->bits) return false;
    }
    return is_query || !overlaps_otherwise(library, variant->layouts, args);
}

static int answer_query(const struct Library *library, const struct Variant *variant, void **args) {
    for (int i = 0; i < library->buffer_count; i++) {
        halide_buffer_t *buffer = args[library->buffers[i].argument];
        if (buffer->host) continue;
        buffer->type = library->buffers[i].type;
        for (int d = 0; d < buffer->dimensions; d++) buffer->dim[d] = variant->layouts[i].dim[d];
    }
    return 0;
}

static int run_variant(const struct Library *library, const struct Variant *variant, void **args,
                       int (*general)(void **), void *user_context) {
    int threads = variant->is_parallel ? ls_start_workers() : 1;
    size_t size = variant->shared_bytes + threads * variant->thread_bytes;
    struct Arena *arena = size ? ls_take_arena(size) : NULL;
    if (size && !arena) return general ? general(args) : fail(user_context, OUT_OF_MEMORY, "Out of memory");

    uint64_t slots[1 + library->buffer_count + library->value_count], *slot = slots;
    *slot++ = arena ? (uintptr_t)arena->memory : 0;
    for (int i = 0; i < library->buffer_count; i++) {
        *slot++ = (uintptr_t)((halide_buffer_t *)args[library->buffers[i].argument])->host;
    }
    for (int i = 0; i < library->value_count; i++) *slot++ = bits_of(&variant->values[i], args);

    struct Run run;  // its text is long, and seldom needed
    run.call = (struct Call){.caller.call = &run, .entry = (void *)variant->entry, .slots = slots, .threads = threads};
    run.variant = variant, run.user_context = user_context, run.failure = NULL;
    ls_run(&run.call);
    if (arena) ls_return_arena(arena);
    if (!run.failure) return 0;
    if (run.failure->is_check && general) return general(args);  // for Halide's own words
    return fail(user_context, run.failure->code, "%s", run.text);
}

static int first_supported(struct Library *library) {
    int found = __atomic_load_n(&library->first_supported, __ATOMIC_RELAXED);
    if (!found) {
        for (found = 1; found <= library->level_count && !library->levels[found - 1].is_supported();) found++;
        __atomic_store_n(&library->first_supported, found, __ATOMIC_RELAXED);
    }
    return found - 1;
}

SHARED int ls_dispatch(struct Library *library, void **args) {
    int index = first_supported(library);
    bool is_supported = index < library->level_count;
    const struct Level *level = &library->levels[is_supported ? index : index - 1];
    void *user_context = library->has_user_context ? *(void **)args[0] : NULL;
    bool is_query = false;
    for (int i = 0; i < library->buffer_count; i++) {
        const struct Buffer *expected = &library->buffers[i];
        const halide_buffer_t *buffer = args[expected->argument];
        const char *why;
        int code = fault_of(expected, buffer, &why);
        if (level->general && (code || !buffer->host)) return level->general(args);
        if (code) {
            const char *role = expected->is_output ? "Output" : "Input";
            return fail(user_context, code, "%s buffer %s %s", role, expected->name, why);
        }
        is_query |= !buffer->host;
    }
    for (int i = 0; i < level->variant_count && is_supported; i++) {
        const struct Variant *variant = &level->variants[i];
        if (!fits(library, variant, args, is_query)) continue;
        if (is_query) return answer_query(library, variant, args);
        if (level->general && variant->is_parallel && has_own_threads()) break;
        return run_variant(library, variant, args, level->general, user_context);
    }
    if (level->general) return level->general(args);
    if (!is_supported) return fail(user_context, -1, "%s needs instructions that this CPU lacks", library->name);
    return fail(user_context, CONSTRAINT_VIOLATED,
                "%s was built without Halide, and has no code for this call. It has:\n%s", library->name,
                library->shapes);
}
