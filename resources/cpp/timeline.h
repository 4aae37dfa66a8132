// What each of the program's threads was doing when, for the timeline of the whole program.

namespace {

enum Doing { DEFINING, COMPILING, CALLING, PROFILING, ENDING };
constexpr int64_t LONGEST_PAUSE = 2'000'000, LONGEST_STRETCH = 20'000'000;  // nanoseconds
constexpr int64_t MOST_SINGLE_CALLS = 8000;

int64_t now() {
    auto time = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::nanoseconds(time).count();
}

// Steps of a definition, and calls once they are many, are summed over short stretches of time.
class Timeline {
public:
    // `subject` is the number of a call or of a pipeline.
    void add(Doing doing, int64_t start, int64_t end, int subject = -1, int site = -1, int count = 0) {
        static std::atomic<int> threads{0};
        thread_local const int thread = gettid() == getpid() ? 0 : ++threads;
        Lock lock;
        bool is_single = doing == COMPILING || doing == ENDING || end - start > LONGEST_PAUSE ||
                         (doing == CALLING && ++calls <= MOST_SINGLE_CALLS);
        Stretch &stretch = open[thread];
        if (is_single || start - stretch.end > LONGEST_PAUSE || end - stretch.start > LONGEST_STRETCH) {
            close(thread, stretch);
        }
        auto &sums = stretch.sums;
        if (sums.empty()) stretch.start = start;
        stretch.end = end;
        auto is_alike = [&](const Sum &sum) { return sum.doing == doing && sum.subject == subject; };
        auto sum = std::find_if(sums.begin(), sums.end(), is_alike);
        if (sum == sums.end()) sum = sums.insert(sum, {doing, subject, site, 0, 0});
        sum->length += end - start;
        sum->count += count;
        if (is_single) close(thread, stretch);
    }

    vector<Json> take() {
        Lock lock;
        for (auto &[thread, stretch] : open) close(thread, stretch);
        open.clear();
        return std::exchange(unsent, {});
    }

private:
    struct Sum {
        Doing doing;
        int subject, site;
        int64_t length, count;
    };
    struct Stretch {
        int64_t start = 0, end = 0;
        vector<Sum> sums;
    };

    void close(int thread, Stretch &stretch) {
        int64_t at = stretch.start;
        for (const Sum &sum : stretch.sums) {
            if (channel().is_open()) {
                unsent.push_back(array(thread, int(sum.doing), at, at + sum.length, sum.subject, sum.site, sum.count));
            }
            at += sum.length;
        }
        stretch.sums.clear();
    }

    std::map<int, Stretch> open;
    vector<Json> unsent;
    int64_t calls = 0;
};

Timeline &timeline() { return forever<Timeline>(); }

thread_local int64_t latest_step = 0;

// Lives while the shim notes a step of a definition. The time between two close steps is Halide's.
struct DefiningStep {
    const int64_t started = now();
    int site = -1;

    ~DefiningStep() {
        if (started - latest_step < LONGEST_PAUSE) timeline().add(DEFINING, latest_step, started, -1, site);
        timeline().add(PROFILING, started, latest_step = now());
    }
};

}  // namespace
