// Calls any library with Halide's calling convention, whose functions ARGV and METADATA name.
//
// Each argument is the descriptor of a file that holds one call. The file starts with 64-bit words:
// for a scalar its bits, and for a buffer its host pointer's offset in the file, then each
// dimension's min, extent and stride. Several calls run at once, each on a thread.
//
// Each line of input is a number of seconds to keep calling for. The answer is a line with the
// status, the median seconds of a call, and any error's message.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "abi.h"

int ARGV(void **args);
const struct halide_filter_metadata_t *METADATA(void);

enum { FEWEST_RUNS = 4, MOST_RUNS = 200 };

struct Call {
    pthread_t thread;
    void **args;
    int status;
    double seconds;
};

static double duration;
static char message[1024];

static void on_error(void *user_context, const char *text) {
    (void)user_context;
    snprintf(message, sizeof message, "%s", text);
    for (char *at; (at = strchr(message, '\n'));) *at = ' ';
}

static void on_print(void *user_context, const char *text) { (void)user_context, (void)text; }

static void **read_call(int descriptor) {
    const struct halide_filter_metadata_t *metadata = METADATA();
    struct stat file;
    if (fstat(descriptor, &file)) perror("fstat"), exit(1);
    uint8_t *memory = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED) perror("mmap"), exit(1);
    int64_t *word = (int64_t *)memory;
    void **args = calloc(metadata->num_arguments, sizeof *args);
    for (int i = 0; i < metadata->num_arguments; i++) {
        const struct halide_filter_argument_t *argument = &metadata->arguments[i];
        if (argument->kind == halide_argument_kind_input_scalar) {
            args[i] = word++;
            continue;
        }
        halide_buffer_t *buffer = args[i] = calloc(1, sizeof *buffer);
        buffer->host = memory + *word++;
        buffer->type = argument->type;
        buffer->dimensions = argument->dimensions;
        buffer->dim = calloc(argument->dimensions + 1, sizeof *buffer->dim);
        for (int d = 0; d < argument->dimensions; d++, word += 3) {
            buffer->dim[d] = (halide_dimension_t){word[0], word[1], word[2], 0};
        }
    }
    return args;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void *run(void *subject) {
    struct Call *call = subject;
    double times[MOST_RUNS], began = now(), elapsed;
    int count = 0;
    do {
        double started = now();
        call->status = ARGV(call->args);
        times[count++] = now() - started;
        elapsed = now() - began;
    } while (!call->status && count < MOST_RUNS && elapsed < duration * (count < FEWEST_RUNS ? 4 : 1));
    int first = count > 1;  // the first run warms the caches
    qsort(times + first, count - first, sizeof *times, by_value);
    call->seconds = times[first + (count - first - 1) / 2];
    return NULL;
}

int main(int argc, char **argv) {
    int count = argc - 1;
    struct Call *calls = calloc(count, sizeof *calls);
    for (int i = 0; i < count; i++) calls[i].args = read_call(atoi(argv[i + 1]));
    halide_set_error_handler(on_error);
    halide_set_custom_print(on_print);
    while (scanf("%lf", &duration) == 1) {
        for (int i = 1; i < count; i++) {
            if (pthread_create(&calls[i].thread, NULL, run, &calls[i])) perror("pthread_create"), exit(1);
        }
        run(&calls[0]);
        for (int i = 1; i < count; i++) {
            pthread_join(calls[i].thread, NULL);
            if (calls[i].status) calls[0].status = calls[i].status;
        }
        printf("%d %.9f %s\n", calls[0].status, calls[0].seconds, message);
        fflush(stdout);
    }
    return 0;
}
