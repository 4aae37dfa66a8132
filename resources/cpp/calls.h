// Each run of a pipeline, and the end of the program.

namespace {

using Clock = std::chrono::steady_clock;
constexpr size_t MOST_REMEMBERED_CALLS = 4096;
constexpr auto REPORT_EVERY = std::chrono::milliseconds(200);

// Only the first call of a kind waits for Lanescope. The others are counted, and reported now and then.
struct Calls {
    struct Total {
        int64_t runs = 0, nanoseconds = 0;
    };
    std::unordered_map<string, int> numbers;
    int count = 0, threads = 0;
    std::map<int, Total> unsent;
    Clock::time_point sent_at;
    std::map<const void *, JITCache> profiled;  // the profiler points into their code
};

Calls &calls() { return forever<Calls>(); }

void send_totals() {
    Lock lock;
    for (const auto &[number, total] : calls().unsent) {
        channel().tell(array("Ran", number, total.runs, total.nanoseconds));
    }
    calls().unsent.clear();
    if (vector<Json> blocks = timeline().take(); !blocks.empty()) {
        send_sites();
        channel().tell(array("Spent", blocks));
    }
    calls().sent_at = Clock::now();
}

halide_buffer_t *as_buffer(const void *argument) {
    return static_cast<halide_buffer_t *>(const_cast<void *>(argument));
}

uint64_t bits_of(const Argument &scalar, const void *value) {
    uint64_t bits = 0;
    if (!scalar.type.is_handle()) std::memcpy(&bits, value, scalar.type.bytes());
    return bits;
}

// Equal for calls that differ only in their pixels and positions. Empty for one that computes nothing.
string kind_of_call(int pipeline, const vector<Argument> &arguments, const void *const *values) {
    vector<int64_t> words{pipeline};
    for (size_t i = 0; i < arguments.size(); i++) {
        if (!arguments[i].is_buffer()) {
            words.push_back(bits_of(arguments[i], values[i]));
            continue;
        }
        const halide_buffer_t *buffer = as_buffer(values[i]);
        if (!buffer || buffer->is_bounds_query()) return "";
        if (Type(buffer->type) != arguments[i].type || buffer->dimensions != arguments[i].dimensions) return "";
        for (int d = 0; d < buffer->dimensions; d++) {
            words.insert(words.end(), {buffer->dim[d].extent, buffer->dim[d].stride});
        }
        for (size_t j = 0; j < i; j++) {
            const halide_buffer_t *other = arguments[j].is_buffer() ? as_buffer(values[j]) : nullptr;
            words.push_back(other && other->begin() < buffer->end() && buffer->begin() < other->end());
        }
    }
    return string(reinterpret_cast<const char *>(words.data()), words.size() * sizeof(int64_t));
}

struct Announced {
    int number = -1;  // if the call is one to capture
    bool shares_outputs = false;
};

Announced announce(const JITCache &code, const void *const *values) {
    static std::atomic<bool> has_warned{false};
    if (channel().is_forked() && !has_warned.exchange(true)) {
        std::fprintf(stderr, "A forked child runs pipelines. Its calls are not profiled.\n");
    }
    if (!channel().is_open() || !code.jit_module.compiled()) return {};
    Lock lock;
    auto pipeline = forever<Pipelines>().of_code.find(code.jit_module.main_function());
    if (pipeline == forever<Pipelines>().of_code.end()) return {};
    string kind = kind_of_call(pipeline->second, code.arguments, values);
    if (kind.empty()) return {};
    if (calls().numbers.size() >= MOST_REMEMBERED_CALLS) calls().numbers.clear();
    auto [entry, is_new] = calls().numbers.emplace(kind, calls().count);
    if (is_new) {
        vector<Json> scalars, inputs, outputs;
        for (size_t i = 0; i < code.arguments.size(); i++) {
            const Argument &argument = code.arguments[i];
            if (argument.is_output()) {
                outputs.push_back(json(as_buffer(values[i])));
            } else if (argument.is_buffer()) {
                inputs.push_back(array(argument.name, json(as_buffer(values[i]))));
            } else {
                scalars.push_back(array(argument.name, bits_of(argument, values[i])));
            }
        }
        Site site = site_of_stack();
        send_sites();
        send_totals();
        channel().tell_and_share_memory(array("Called", calls().count++, pipeline->second, scalars, inputs, outputs, site));
        calls().sent_at = {};
    }
    return {entry->second, is_new && !channel().receive_words().empty()};
}

void share_outputs(int number, const JITCache &code, const void *const *values) {
    for (size_t i = 0; i < code.arguments.size(); i++) {
        if (code.arguments[i].is_output()) bring_to_host(as_buffer(values[i]));
    }
    channel().tell_and_share_memory(array("Returned", number));
}

// The program may have chosen the size of the pool, with setenv or set_num_threads.
void tell_of_threads() {
    int threads = JITSharedRuntime::get_num_threads();
    if (std::exchange(calls().threads, threads) != threads) channel().tell(array("Threads", threads));
}

void (*report_profile)(JITCache *, JITUserContext *) = nullptr;

void report_profile_at_exit() {
    JITUserContext context;
    JITFuncCallContext with_default_handlers(&context, JITHandlers());
    report_profile(&calls().profiled.begin()->second, &context);
}

std::terminate_handler previous_terminate = nullptr;

// No frame has been unwound for an exception that nothing catches, so its site can be found.
[[noreturn]] void report_uncaught() {
    try {
        if (auto thrown = std::current_exception()) std::rethrow_exception(thrown);
    } catch (const Halide::Error &error) {
        Site site = site_of_stack();
        send_sites();
        send_totals();
        channel().tell(array("Failed", error.what(), site));
        std::fflush(nullptr);
        if (channel().is_open()) std::_Exit(1);
    } catch (...) {
    }
    send_totals();
    previous_terminate();
    std::abort();
}

__attribute__((constructor)) void start() {
    channel();
    previous_terminate = std::set_terminate(report_uncaught);
    std::atexit([] {
        timeline().add(ENDING, now(), now());
        if (channel().is_open()) send_totals();
    });
}

}  // namespace

int JITCache::call_jit_code(const void *const *values) {
    ORIGINAL(int(JITCache *, const void *const *));
    int64_t entered = now();
    const auto [number, shares_outputs] = announce(*this, values);
    auto started = Clock::now();
    int status = original(this, values);
    auto ended = Clock::now();
    if (number >= 0 && status == 0) {
        Lock lock;
        if (shares_outputs) share_outputs(number, *this, values);
        tell_of_threads();
        Calls::Total &total = calls().unsent[number];
        total.runs++;
        total.nanoseconds += std::chrono::nanoseconds(ended - started).count();
        auto time = [](Clock::time_point at) { return std::chrono::nanoseconds(at.time_since_epoch()).count(); };
        timeline().add(PROFILING, entered, time(started));
        timeline().add(CALLING, time(started), time(ended), number, NO_SITE, 1);
        latest_step = 0;
        if (ended - calls().sent_at > REPORT_EVERY) send_totals();
        timeline().add(PROFILING, time(ended), now());
    }
    return status;
}

// Halide's JIT reports and resets its profiler after each run. Here the runs add up to one report,
// unless the program has a print handler of its own, which may be waiting for them.
void JITCache::finish_profiling(JITUserContext *context) {
    ORIGINAL(void(JITCache *, JITUserContext *));
    if (!jit_target.features_any_of({Target::Profile, Target::ProfileByTimer})) return original(this, context);
    JITUserContext plain;
    JITFuncCallContext with_default_handlers(&plain, JITHandlers());
    if (context->handlers.custom_print != plain.handlers.custom_print) return original(this, context);
    Lock lock;
    if (calls().profiled.empty()) {
        report_profile = original;
        std::atexit(report_profile_at_exit);
    }
    calls().profiled.emplace(jit_module.main_function(), *this);
}
