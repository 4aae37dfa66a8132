// Calls three libraries from eight threads at once, and prints how many threads the process has.
#include <dirent.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "theirs.h"

#include "alone.h"
#include "glow.h"

enum { WIDTH = 64, HEIGHT = 12, THREADS = 8 };

typedef int Glow(float, halide_buffer_t *, bool, int32_t, halide_buffer_t *, halide_buffer_t *, halide_buffer_t *);

struct Results {
    uint8_t output[WIDTH * HEIGHT];
    int32_t sums[HEIGHT];
    float scaled[HEIGHT];
};

static void call(Glow *function, int seed, struct Results *results) {
    _Alignas(2) uint8_t pixels[(WIDTH + 2) * HEIGHT];
    for (unsigned i = 0; i < sizeof pixels; i++) pixels[i] = (i * 7 + seed * 13) % 251;
    halide_dimension_t wide[] = {{0, WIDTH + 2, 1}, {0, HEIGHT, WIDTH + 2}};
    halide_dimension_t narrow[] = {{0, WIDTH, 1}, {0, HEIGHT, WIDTH}}, rows[] = {{0, HEIGHT, 1}};
    halide_buffer_t input = {.host = pixels, .type = {1, 8, 1}, .dimensions = 2, .dim = wide};
    halide_buffer_t output = {.host = results->output, .type = {1, 8, 1}, .dimensions = 2, .dim = narrow};
    halide_buffer_t sums = {.host = (uint8_t *)results->sums, .type = {0, 32, 1}, .dimensions = 1, .dim = rows};
    halide_buffer_t scaled = {.host = (uint8_t *)results->scaled, .type = {2, 32, 1}, .dimensions = 1, .dim = rows};
    if (function(2, &input, true, 3, &output, &sums, &scaled)) exit(2);
}

static void *compare(void *index) {
    for (int round = 0; round < 40; round++) {
        struct Results expected, found;
        int seed = (intptr_t)index * 100 + round;
        call(theirs, seed, &expected);
        call(round % 2 ? glow : alone, seed, &found);
        if (memcmp(&expected, &found, sizeof found)) exit(3);
    }
    return NULL;
}

int main(void) {
    struct Results results;
    call(glow, 0, &results);
    call(alone, 0, &results);
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *each; (each = readdir(tasks));) count += each->d_name[0] != '.';
    printf("%d\n", count);

    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, compare, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return 0;
}
