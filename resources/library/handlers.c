// Halide's error and print handlers, for a library that has no Halide runtime. They are weak, as
// Halide's are, so a program may bring its own.
#include <stdio.h>
#include <stdlib.h>

#include "abi.h"

static void print_plainly(void *user_context, const char *text) {
    (void)user_context;
    fputs(text, stdout);
    fflush(stdout);
}

static void report_and_abort(void *user_context, const char *message) {
    (void)user_context;
    fprintf(stderr, "Error: %s\n", message);
    abort();
}

static halide_print_t on_print = print_plainly;
static halide_error_handler_t on_error = report_and_abort;

__attribute__((weak)) void halide_print(void *user_context, const char *text) { on_print(user_context, text); }

__attribute__((weak)) void halide_error(void *user_context, const char *message) { on_error(user_context, message); }

__attribute__((weak)) halide_print_t halide_set_custom_print(halide_print_t print) {
    return __atomic_exchange_n(&on_print, print, __ATOMIC_SEQ_CST);
}

__attribute__((weak)) halide_error_handler_t halide_set_error_handler(halide_error_handler_t handler) {
    return __atomic_exchange_n(&on_error, handler, __ATOMIC_SEQ_CST);
}
