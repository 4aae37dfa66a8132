// What a library's generated tables hold, and the runtime that reads them.
//
// Each name that starts with ls_ is given a prefix of its own version. So libraries of one version
// share one runtime, and those of different versions never mix.
#include "abi.h"
#include "records.h"

// Only definitions are weak, since a weak reference takes nothing from an archive.
#define HIDDEN __attribute__((visibility("hidden")))
#define SHARED __attribute__((weak)) HIDDEN

enum {  // Halide's error codes
    BAD_TYPE = -3,
    CONSTRAINT_VIOLATED = -8,
    OUT_OF_MEMORY = -11,
    BUFFER_IS_NULL = -12,
    UNALIGNED = -24,
    HOST_IS_NULL = -34,
    BAD_DIMENSIONS = -43,
    DEVICE_DIRTY = -44,
};

// A buffer that the pipeline uses.
struct Buffer {
    const char *name;
    int argument, is_output, dimensions, alignment;
    struct halide_type_t type;
};

// How a buffer lay in the call that a variant was made for. Buffers of one block overlapped.
struct Layout {
    const halide_dimension_t *dim;
    int64_t low, high;  // the bytes that it spans, from its host pointer
    int64_t block, offset;
};

// A Param, or an element of an input that decides the loops.
struct Value {
    int argument, is_element, bytes, is_fixed;
    int64_t offset;  // of an element, in bytes
    uint64_t bits;   // that it must have, if it is fixed
};

// In `text`, the bytes 1 to 6 stand for values: see `append_value`.
struct Message {
    const char *text;
    int code;      // 0 for a print
    int is_check;  // it comes before anything is computed
};

// Our code for one shape.
struct Variant {
    void (*entry)(struct Thread *, uint64_t *slots);
    const struct Layout *layouts;
    const struct Value *values;
    const struct Message *messages;
    size_t shared_bytes, thread_bytes;
    int is_parallel;
};

// The code for one set of instructions.
struct Level {
    int (*is_supported)(void);
    int (*general)(void **);  // Halide's, or null
    const struct Variant *variants;
    int variant_count;
};

struct Library {
    const char *name, *shapes;
    const struct Buffer *buffers;
    const struct Level *levels;  // the best first
    int buffer_count, value_count, level_count, has_user_context;
    int first_supported;  // counts from 1, and is 0 until it is known
};

struct Arena {
    struct Arena *next;
    uint8_t *memory, *mapping;
    size_t size, mapped;
};

HIDDEN int ls_dispatch(struct Library *library, void **args);
HIDDEN int ls_start_workers(void);
HIDDEN struct Arena *ls_take_arena(size_t size);
HIDDEN void ls_return_arena(struct Arena *arena);
