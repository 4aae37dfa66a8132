// Calling Halide's own function, writing JSON, and the socket to Lanescope.

namespace {

// Halide's version of the function that this is called from.
__attribute__((noinline)) void *original_of_caller() {
    Dl_info caller;
    void *found = nullptr;
    if (dladdr(__builtin_return_address(0), &caller) && caller.dli_sname) {
        found = dlsym(RTLD_NEXT, caller.dli_sname);
    }
    if (!found) {
        std::fprintf(stderr, "This build of Halide lacks a function that Lanescope needs.\n");
        std::abort();
    }
    return found;
}

// Declares `original`. A method is called as a function whose first parameter is `this`.
#define ORIGINAL(...) \
    static const auto original = reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>(original_of_caller())

struct Json {
    string text;
};

Json json(const Json &value) { return value; }
Json json(bool value) { return {value ? "true" : "false"}; }

template<typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
Json json(T value) {
    return {std::to_string(value)};
}

Json json(const string &value) {
    string text = "\"";
    for (unsigned char c : value) {
        if (c < ' ' || c == '"' || c == '\\') {
            char escaped[8];
            std::snprintf(escaped, sizeof escaped, "\\u%04x", c);
            text += escaped;
        } else {
            text += c;
        }
    }
    return {text + '"'};
}

Json json(const char *value) { return json(string(value)); }

template<typename T>
Json json(const vector<T> &items) {
    string text = "[";
    for (const T &item : items) {
        text += (text.size() > 1 ? "," : "") + json(item).text;
    }
    return {text + "]"};
}

template<typename... Items>
Json array(const Items &...items) {
    return json(vector<Json>{json(items)...});
}

const Json null{"null"};

// Never destroyed, because the program's own static objects may use Halide as they go.
template<typename T>
T &forever() {
    static T *made = new T;
    return *made;
}

// Guards all that the shim keeps, and the socket.
struct Lock {
    std::lock_guard<std::recursive_mutex> guard{forever<std::recursive_mutex>()};
};

class Channel {
public:
    Channel() {
        if (const char *number = std::getenv("LANESCOPE_SOCKET")) {
            socket = std::atoi(number);
            fcntl(socket, F_SETFD, FD_CLOEXEC);
            unsetenv("LANESCOPE_SOCKET");
        }
    }

    // A child that the program forks runs unobserved.
    bool is_forked() const { return getpid() != owner; }
    bool is_open() const { return socket >= 0 && !is_forked(); }

    void tell(const Json &message) {
        string line = message.text + '\n';
        write(line.data(), line.size());
    }

    // Sends the stretches of memory that Lanescope asks for, until it asks for none.
    void tell_and_share_memory(const Json &message) {
        tell(message);
        while (uint64_t count = number()) {
            vector<uint64_t> stretches(2 * count);
            read(stretches.data(), stretches.size() * sizeof(uint64_t));
            for (size_t i = 0; i < stretches.size(); i += 2) {
                write(reinterpret_cast<const void *>(stretches[i]), stretches[i + 1]);
            }
        }
    }

    vector<string> receive_words() {
        vector<string> words(number());
        for (string &word : words) {
            word.resize(number());
            read(word.data(), word.size());
        }
        return words;
    }

private:
    uint64_t number() {
        uint64_t value = 0;
        read(&value, sizeof value);
        return value;
    }

    void write(const void *data, size_t size) {
        auto *at = static_cast<const char *>(data);
        transfer(size, [&](size_t done) { return send(socket, at + done, size - done, MSG_NOSIGNAL); });
    }

    void read(void *data, size_t size) {
        auto *at = static_cast<char *>(data);
        transfer(size, [&](size_t done) { return recv(socket, at + done, size - done, 0); });
    }

    // If Lanescope stops listening, the program goes on by itself.
    template<typename Step>
    void transfer(size_t size, Step step) {
        for (size_t done = 0; done < size && is_open();) {
            ssize_t moved = step(done);
            if (moved > 0) {
                done += moved;
            } else if (moved == 0 || errno != EINTR) {
                socket = -1;
            }
        }
    }

    int socket = -1;
    const pid_t owner = getpid();
};

Channel &channel() { return forever<Channel>(); }

}  // namespace
