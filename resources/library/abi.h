// The types of Halide's calling convention, for where HalideRuntime.h is not to be had.
#if !defined(HALIDE_HALIDERUNTIME_H) && !defined(LANESCOPE_HALIDE_ABI_H)
#define LANESCOPE_HALIDE_ABI_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { halide_type_int, halide_type_uint, halide_type_float, halide_type_handle, halide_type_bfloat };
enum { halide_buffer_flag_host_dirty = 1, halide_buffer_flag_device_dirty = 2 };
enum { halide_argument_kind_input_scalar, halide_argument_kind_input_buffer, halide_argument_kind_output_buffer };

struct halide_type_t {
    uint8_t code, bits;
    uint16_t lanes;
};

typedef struct halide_dimension_t {
    int32_t min, extent, stride;
    uint32_t flags;
} halide_dimension_t;

typedef struct halide_buffer_t {
    uint64_t device;
    const struct halide_device_interface_t *device_interface;
    uint8_t *host;
    uint64_t flags;
    struct halide_type_t type;
    int32_t dimensions;
    halide_dimension_t *dim;
    void *padding;
} halide_buffer_t;

struct halide_scalar_value_t {
    union {
        bool b;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
        void *handle;
    } u;
};

struct halide_filter_argument_t {
    const char *name;
    int32_t kind, dimensions;
    struct halide_type_t type;
    const struct halide_scalar_value_t *scalar_def, *scalar_min, *scalar_max, *scalar_estimate;
    int64_t const *const *buffer_estimates;
};

struct halide_filter_metadata_t {
    int32_t version, num_arguments;
    const struct halide_filter_argument_t *arguments;
    const char *target, *name;
};

#ifdef __cplusplus
extern "C" {
#endif
typedef void (*halide_error_handler_t)(void *user_context, const char *message);
typedef void (*halide_print_t)(void *user_context, const char *text);
void halide_error(void *user_context, const char *message);
void halide_print(void *user_context, const char *text);
halide_error_handler_t halide_set_error_handler(halide_error_handler_t handler);
halide_print_t halide_set_custom_print(halide_print_t print);
#ifdef __cplusplus
}
#endif
#endif
