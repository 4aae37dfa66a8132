// Preloaded into a plain Halide program, it times the first pipeline that the program calls.
//
// It writes the call's outputs to TIMER_OUTPUTS.N. Then for each line of standard input it repeats
// the call for a tenth of a second, and prints the median. It needs -fno-access-control.
#include "Halide.h"

#include <chrono>
#include <dlfcn.h>
#include <fstream>
#include <unistd.h>

using Halide::Internal::JITCache;

static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int JITCache::call_jit_code(const void *const *values) {
    static const auto original = reinterpret_cast<int (*)(JITCache *, const void *const *)>(
        dlsym(RTLD_NEXT, "_ZN6Halide8Internal8JITCache13call_jit_codeEPKPKv"));
    std::vector<const halide_buffer_t *> outputs;
    for (size_t i = 0; i < arguments.size(); i++) {
        if (arguments[i].is_output()) outputs.push_back(static_cast<const halide_buffer_t *>(values[i]));
    }
    bool is_query = outputs[0]->is_bounds_query();
    int status = original(this, values);
    if (status || is_query) return status;

    for (size_t i = 0; i < outputs.size(); i++) {
        std::ofstream file(std::getenv("TIMER_OUTPUTS") + ("." + std::to_string(i)), std::ios::binary);
        file.write(reinterpret_cast<const char *>(outputs[i]->begin()), outputs[i]->size_in_bytes());
    }
    for (std::string line; std::getline(std::cin, line);) {
        std::vector<double> times;
        for (double end = now() + 0.1; now() < end;) {
            double start = now();
            original(this, values);
            times.push_back(now() - start);
        }
        std::sort(times.begin(), times.end());
        std::cout << "timer " << times[times.size() / 2] << std::endl;
    }
    _exit(0);
}
