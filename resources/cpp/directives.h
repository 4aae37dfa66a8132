// Notes each scheduling call with its arguments, so that Lanescope can make the same call.

namespace {

thread_local bool is_in_directive = false;  // `tile` calls `split`, but the program called `tile`

// The specializations that lead from a stage to one of its branches.
bool find_branch(const Definition &from, const Definition &wanted, vector<int> &path) {
    if (from.same_as(wanted)) return true;
    for (size_t i = 0; i < from.specializations().size(); i++) {
        path.push_back(i);
        if (find_branch(from.specializations()[i].definition, wanted, path)) return true;
        path.pop_back();
    }
    return false;
}

Definition stage_of(const Function &func, int index) {
    return index ? func.update(index - 1) : func.definition();
}

Json subject(const Func &func) { return array("FuncValue", func.name()); }

Json subject(const Stage &stage) {
    vector<int> path;
    find_branch(stage_of(stage.function, stage.stage_index), stage.definition, path);
    return array("StageValue", stage.function.name(), stage.stage_index, path);
}

class Directive {
public:
    template<typename Receiver, typename... Args>
    Directive(const char *name, const Receiver &receiver, const Args &...args)
        : is_noted(!is_lowering && !is_in_directive),
          blaming(blamed, is_noted ? here() : blamed),
          inside(is_in_directive, true) {
        if (is_noted) {
            Lock lock;
            note_holder(receiver, blamed);
            history = &histories().by_name[function_of(receiver).name()];
            fields = {json(blamed), json(name), subject(receiver), array(value(args)...), nodes.listed()};
            if (string(name) == "rfactor" || starts_with(name, "copy_to_")) keep_as_written(receiver);
        }
    }

    // Called only if Halide accepted the directive.
    void done(const Json &result = null) {
        if (is_noted) {
            Lock lock;
            fields.insert(fields.begin(), json(histories().steps++));
            fields.push_back(result);
            history->directives.push_back(json(fields));
        }
    }

    template<typename Result>
    Result done(Result &&result) {
        done(static_cast<const Json &>(is_noted ? subject(result) : null));
        return std::forward<Result>(result);
    }

private:
    static const Function &function_of(const Func &func) { return func.func; }
    static const Function &function_of(const Stage &stage) { return stage.function; }

    void keep_as_written(const Func &func) {
        if (func.func.has_pure_definition()) keep_as_written(Stage(func));
    }
    void keep_as_written(const Stage &stage) {
        history->as_written.emplace(stage.stage_index, json(stage_of(stage.function, stage.stage_index)));
    }

    Json value(const Var &var) { return array("LoopValue", var.name(), false); }
    Json value(const RVar &var) { return array("LoopValue", var.name(), true); }
    Json value(const VarOrRVar &var) { return array("LoopValue", var.name(), var.is_rvar); }
    Json value(const Expr &expr) { return array("ExprValue", nodes(expr)); }
    Json value(const Func &func) { return subject(func); }
    Json value(const Stage &stage) { return subject(stage); }
    Json value(const Parameter &buffer) { return array("BufferValue", buffer.name()); }
    Json value(const string &text) { return array("PlainValue", text); }
    Json value(bool flag) { return array("PlainValue", flag); }

    Json value(const LoopLevel &level) {
        history->levels.push_back(level);
        return array("LevelValue", history->levels.size() - 1);
    }

#define ENUM(Enum) \
    Json value(Enum member) { return array("EnumValue", #Enum, int(member)); }
    ENUM(TailStrategy) ENUM(DeviceAPI) ENUM(Partition) ENUM(MemoryType)
    ENUM(LoopAlignStrategy) ENUM(PrefetchBoundStrategy)

    template<typename A, typename B>
    Json value(const std::pair<A, B> &pair) {
        return array("ListValue", array(value(pair.first), value(pair.second)));
    }

    template<typename T>
    Json value(const vector<T> &items) {
        vector<Json> values;
        for (const T &item : items) values.push_back(value(item));
        return array("ListValue", values);
    }

    const bool is_noted;
    Meanwhile<Site> blaming;
    Meanwhile<bool> inside;
    History *history = nullptr;
    NodeList nodes;
    vector<Json> fields;
};

using Loop = const VarOrRVar &;
using Loops = const vector<VarOrRVar> &;
using Size = const Expr &;
using Sizes = const vector<Expr> &;
using Axis = const Var &;
using Tail = TailStrategy;
using Alignments = const vector<std::pair<VarOrRVar, LoopAlignStrategy>> &;
using RVarsAndVars = const vector<std::pair<RVar, Var>> &;

}  // namespace

// EACH(F, A, B) is F(A, a2), F(B, a1).
#define EACH_1(F, T) F(T, a1)
#define EACH_2(F, T, ...) F(T, a2), EACH_1(F, __VA_ARGS__)
#define EACH_3(F, T, ...) F(T, a3), EACH_2(F, __VA_ARGS__)
#define EACH_4(F, T, ...) F(T, a4), EACH_3(F, __VA_ARGS__)
#define EACH_5(F, T, ...) F(T, a5), EACH_4(F, __VA_ARGS__)
#define EACH_6(F, T, ...) F(T, a6), EACH_5(F, __VA_ARGS__)
#define EACH_7(F, T, ...) F(T, a7), EACH_6(F, __VA_ARGS__)
#define EACH_8(F, T, ...) F(T, a8), EACH_7(F, __VA_ARGS__)
#define EACH_9(F, T, ...) F(T, a9), EACH_8(F, __VA_ARGS__)
#define EACH_10(F, T, ...) F(T, a10), EACH_9(F, __VA_ARGS__)
#define EACH_11(F, T, ...) F(T, a11), EACH_10(F, __VA_ARGS__)
#define EACH_12(F, T, ...) F(T, a12), EACH_11(F, __VA_ARGS__)
#define EACH_13(F, T, ...) F(T, a13), EACH_12(F, __VA_ARGS__)
#define EACH_14(F, T, ...) F(T, a14), EACH_13(F, __VA_ARGS__)
#define FIFTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, chosen, ...) chosen
#define EACH(F, ...)                                                                          \
    FIFTEENTH(__VA_ARGS__, EACH_14, EACH_13, EACH_12, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, \
              EACH_6, EACH_5, EACH_4, EACH_3, EACH_2, EACH_1, )(F, __VA_ARGS__)
#define DECLARED(T, name) T name
#define NAMED(T, name) name

#define METHOD(Result, Class, name, ...)                                  \
    Result Class::name(EACH(DECLARED, __VA_ARGS__)) {                     \
        ORIGINAL(Result(Class *, __VA_ARGS__));                           \
        Directive directive(#name, *this, EACH(NAMED, __VA_ARGS__));      \
        return directive.done(original(this, EACH(NAMED, __VA_ARGS__))); \
    }
#define BARE_METHOD(Result, Class, name)        \
    Result Class::name() {                      \
        ORIGINAL(Result(Class *));              \
        Directive directive(#name, *this);      \
        return directive.done(original(this)); \
    }
#define OF_FUNC(name, ...) METHOD(Func &, Func, name, __VA_ARGS__)
#define OF_BOTH(name, ...) OF_FUNC(name, __VA_ARGS__) METHOD(Stage &, Stage, name, __VA_ARGS__)

OF_BOTH(split, Loop, Loop, Loop, Size, Tail)
OF_BOTH(fuse, Loop, Loop, Loop)
OF_BOTH(rename, Loop, Loop)
OF_BOTH(reorder, Loops)
OF_BOTH(tile, Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Tail)
OF_BOTH(tile, Loop, Loop, Loop, Loop, Size, Size, Tail)
OF_BOTH(tile, Loops, Loops, Loops, Sizes, const vector<Tail> &)
OF_BOTH(tile, Loops, Loops, Loops, Sizes, Tail)
OF_BOTH(tile, Loops, Loops, Sizes, Tail)
OF_BOTH(serial, Loop)
OF_BOTH(parallel, Loop)
OF_BOTH(parallel, Loop, Size, Tail)
OF_BOTH(vectorize, Loop)
OF_BOTH(vectorize, Loop, Size, Tail)
OF_BOTH(unroll, Loop)
OF_BOTH(unroll, Loop, Size, Tail)
OF_BOTH(partition, Loop, Partition)
OF_BOTH(never_partition, Loops)
OF_BOTH(always_partition, Loops)
OF_BOTH(atomic, bool)
OF_BOTH(compute_with, LoopLevel, Alignments)
OF_BOTH(compute_with, LoopLevel, LoopAlignStrategy)
OF_BOTH(compute_with, const Stage &, Loop, Alignments)
OF_BOTH(compute_with, const Stage &, Loop, LoopAlignStrategy)
OF_BOTH(prefetch, const Func &, Loop, Loop, Expr, PrefetchBoundStrategy)
OF_BOTH(prefetch, const Parameter &, Loop, Loop, Expr, PrefetchBoundStrategy)
OF_BOTH(hexagon, Loop)
OF_BOTH(gpu_single_thread, DeviceAPI)
OF_BOTH(gpu_lanes, Loop, DeviceAPI)
OF_BOTH(gpu_threads, Loop, DeviceAPI)
OF_BOTH(gpu_threads, Loop, Loop, DeviceAPI)
OF_BOTH(gpu_threads, Loop, Loop, Loop, DeviceAPI)
OF_BOTH(gpu_blocks, Loop, DeviceAPI)
OF_BOTH(gpu_blocks, Loop, Loop, DeviceAPI)
OF_BOTH(gpu_blocks, Loop, Loop, Loop, DeviceAPI)
OF_BOTH(gpu, Loop, Loop, DeviceAPI)
OF_BOTH(gpu, Loop, Loop, Loop, Loop, DeviceAPI)
OF_BOTH(gpu, Loop, Loop, Loop, Loop, Loop, Loop, DeviceAPI)
OF_BOTH(gpu_tile, Loop, Loop, Size, Tail, DeviceAPI)
OF_BOTH(gpu_tile, Loop, Loop, Loop, Size, Tail, DeviceAPI)
OF_BOTH(gpu_tile, Loop, Loop, Loop, Loop, Size, Size, Tail, DeviceAPI)
OF_BOTH(gpu_tile, Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Tail, DeviceAPI)
OF_BOTH(gpu_tile, Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Size, Tail, DeviceAPI)
OF_BOTH(gpu_tile, Loop, Loop, Loop, Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Size, Tail, DeviceAPI)

#define BARE_OF_FUNC(name) BARE_METHOD(Func &, Func, name)
#define BARE_OF_BOTH(name) BARE_OF_FUNC(name) BARE_METHOD(Stage &, Stage, name)
BARE_OF_BOTH(never_partition_all)
BARE_OF_BOTH(always_partition_all)
BARE_OF_BOTH(allow_race_conditions)

#define PLACEMENT(name) \
    OF_FUNC(name, const Func &, Axis) OF_FUNC(name, const Func &, const RVar &) OF_FUNC(name, LoopLevel)
PLACEMENT(compute_at)
PLACEMENT(store_at)
PLACEMENT(hoist_storage)
BARE_OF_FUNC(compute_root)
BARE_OF_FUNC(compute_inline)
BARE_OF_FUNC(store_root)
BARE_OF_FUNC(hoist_storage_root)
BARE_OF_FUNC(async)
OF_FUNC(ring_buffer, Expr)
OF_FUNC(store_in, MemoryType)
OF_FUNC(bound, Axis, Expr, Expr)
OF_FUNC(bound_extent, Axis, Expr)
OF_FUNC(align_bounds, Axis, Expr, Expr)
OF_FUNC(align_extent, Axis, Expr)
OF_FUNC(align_storage, Axis, Size)
OF_FUNC(bound_storage, Axis, Size)
OF_FUNC(fold_storage, Axis, Size, bool)
OF_FUNC(reorder_storage, const vector<Var> &)
OF_FUNC(reorder_storage, Axis, Axis)

METHOD(Stage, Func, specialize, Size)
METHOD(Stage, Stage, specialize, Size)
METHOD(Func, Stage, rfactor, RVarsAndVars)
METHOD(Func, Stage, rfactor, const RVar &, Axis)
BARE_METHOD(Func, Func, in)
METHOD(Func, Func, in, const Func &)
METHOD(Func, Func, in, const vector<Func> &)
METHOD(Func, Func, clone_in, const Func &)
METHOD(Func, Func, clone_in, const vector<Func> &)
METHOD(Func, Func, copy_to_device, DeviceAPI)
BARE_METHOD(Func, Func, copy_to_host)

#define SPECIALIZE_FAIL(Class)                                   \
    void Class::specialize_fail(const string &message) {         \
        ORIGINAL(void(Class *, const string &));                 \
        Directive directive("specialize_fail", *this, message); \
        original(this, message);                                 \
        directive.done();                                        \
    }
SPECIALIZE_FAIL(Func)
SPECIALIZE_FAIL(Stage)

void Stage::unscheduled() {
    ORIGINAL(void(Stage *));
    Directive directive("unscheduled", *this);
    original(this);
    directive.done();
}

// The key only matters to a program that evicts, which is no part of a run.
Func &Func::memoize(const EvictionKey &key) {
    ORIGINAL(Func &(Func *, const EvictionKey &));
    Directive directive("memoize", *this);
    return directive.done(original(this, key));
}

// All that an autoscheduler does is blamed on the line that called it.
AutoSchedulerResults Pipeline::apply_autoscheduler(const Target &target, const AutoschedulerParams &params) const {
    ORIGINAL(AutoSchedulerResults(const Pipeline *, const Target &, const AutoschedulerParams &));
    Meanwhile<Site> blaming(blamed, here());
    return original(this, target, params);
}
