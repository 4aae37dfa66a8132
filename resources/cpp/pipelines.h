// Describes a pipeline as it is about to be lowered: for Lanescope's language, and for Halide.

namespace {

void bring_to_host(halide_buffer_t *buffer) {
    if (buffer->device_dirty() && buffer->host && buffer->device_interface) {
        buffer->device_interface->copy_to_host(nullptr, buffer);
    }
}

// The memory stays the program's. Lanescope reads what it needs of it.
Json json(halide_buffer_t *buffer) {
    bring_to_host(buffer);
    vector<Json> shape;
    for (int d = 0; d < buffer->dimensions; d++) {
        shape.push_back(array(buffer->dim[d].min, buffer->dim[d].extent, buffer->dim[d].stride));
    }
    return array(uintptr_t(buffer->host), shape);
}

Json stretch(const vector<uint8_t> &bytes) { return array(uintptr_t(bytes.data()), bytes.size()); }

Json describe_func(const Function &func) {
    const History &history = histories().by_name[func.name()];
    vector<Json> stages, levels;
    int count = func.has_pure_definition() ? 1 + func.updates().size() : 0;
    for (int i = 0; i < count; i++) {
        Definition stage = stage_of(func, i);
        vector<Json> loops;
        for (const Dim &dim : stage.schedule().dims()) {
            loops.push_back(array(dim.var, int(dim.for_type)));
        }
        auto written = history.as_written.find(i);
        auto step = size_t(i) < history.definitions.size() ? history.definitions[i] : History::Step{-1, NO_SITE};
        Json definition = written == history.as_written.end() ? json(stage) : written->second;
        stages.push_back(array(step.number, step.site, definition, loops));
    }
    for (const LoopLevel &level : history.levels) {
        levels.push_back(array(level.func_name(), level.var_name(), level.is_rvar(), level.get_stage_index()));
    }
    vector<Json> holders;
    for (auto [site, address] : sites().holders[func.name()]) holders.push_back(array(site, address));
    vector<string> traced;
    if (func.is_tracing_loads()) traced.push_back("loads");
    if (func.is_tracing_stores()) traced.push_back("stores");
    if (func.is_tracing_realizations()) traced.push_back("realizations");
    bool is_inlined = func.schedule().compute_level().var_name() == LoopLevel::inlined().var_name();
    return array(func.name(), func.args(), stages, history.directives, levels, is_inlined,
                 func.extern_function_name(), traced, func.get_trace_tags(), holders);
}

Json describe_parameter(const Parameter &param, const Json &embedded = null) {
    NodeList list;
    vector<Json> settings;
    auto add = [&](const string &what, int dimension, const Expr &value) {
        if (!value.defined()) return;
        auto site = histories().of_constraints.find(param.name() + "." + what + "." + std::to_string(dimension));
        bool is_known = site != histories().of_constraints.end();
        settings.push_back(array(what, dimension, list(value), is_known ? site->second : NO_SITE));
    };
    if (param.is_buffer()) {
        for (int d = 0; d < param.dimensions(); d++) {
            add("min", d, param.min_constraint(d));
            add("extent", d, param.extent_constraint(d));
            add("stride", d, param.stride_constraint(d));
            add("min_estimate", d, param.min_constraint_estimate(d));
            add("extent_estimate", d, param.extent_constraint_estimate(d));
        }
        add("host_alignment", 0, param.host_alignment());
    } else {
        add("min_value", 0, param.min_value());
        add("max_value", 0, param.max_value());
        add("estimate", 0, param.estimate());
        add("default", 0, param.default_value());
        if (param.has_scalar_value() && !param.type().is_handle()) add("value", 0, param.scalar_expr());
    }
    Json dimensions = param.is_buffer() ? json(param.dimensions()) : null;
    return array(param.name(), json(param.type()), dimensions, list.listed(), settings, embedded);
}

// Halide compiles a Buffer that a definition reads as an input whose shape is constant. Making it
// one keeps its pixels out of the serialised pipeline.
Parameter parameter_for(const Buffer<> &buffer) {
    Parameter param(buffer.type(), true, buffer.dimensions(), buffer.name());
    for (int d = 0; d < buffer.dimensions(); d++) {
        param.set_min_constraint(d, buffer.dim(d).min());
        param.set_extent_constraint(d, buffer.dim(d).extent());
        param.set_stride_constraint(d, buffer.dim(d).stride());
    }
    uintptr_t address = uintptr_t(buffer.data()) | 64;
    param.set_host_alignment(address & -address);
    return param;
}

struct BuffersToParameters : IRGraphMutator {
    std::map<string, Parameter> parameters;

    using IRGraphMutator::visit;
    Expr visit(const Call *op) override {
        if (!op->image.defined()) return IRGraphMutator::visit(op);
        return Call::make(parameters.at(op->image.name()), mutate(op->args));
    }
    Expr visit(const Variable *op) override {
        if (!op->image.defined()) return op;
        return Variable::make(op->type, op->name, parameters.at(op->image.name()));
    }
};

vector<uint8_t> serialized(const vector<Function> &outputs, const vector<Stmt> &requirements) {
    vector<uint8_t> bytes;
    try {
        serialize_pipeline(Pipeline(vector<Func>(outputs.begin(), outputs.end()), requirements), bytes);
    } catch (const Halide::Error &) {  // as in a Halide that is built without its serialiser
        bytes.clear();
    }
    return bytes;
}

// The serialiser drops what is set on inputs, so that travels as the values of one more Func.
struct InputSettings {
    vector<Json> names;
    vector<Expr> values;

    void add(const Parameter &param) {
        auto keep = [&](const char *what, int dimension, const Expr &value) {
            if (!value.defined()) return;
            names.push_back(array(param.name(), what, dimension));
            values.push_back(value);
        };
        if (!param.is_buffer()) {
            keep("min_value", 0, param.min_value());
            keep("max_value", 0, param.max_value());
            return;
        }
        for (int d = 0; d < param.dimensions(); d++) {
            keep("min", d, param.min_constraint(d));
            keep("extent", d, param.extent_constraint(d));
            keep("stride", d, param.stride_constraint(d));
        }
        if (param.host_alignment() != param.type().bytes()) keep("host_alignment", 0, param.host_alignment());
    }

    // Not through `define`, which would shift the random numbers of the program's later Funcs.
    vector<uint8_t> bytes() const {
        if (values.empty()) return {};
        vector<Type> types;
        for (const Expr &value : values) types.push_back(value.type());
        Function holder("input_settings");
        holder.update_with_deserialization(
            holder.name(), holder.name(), types, {}, -1, {}, FuncSchedule(),
            Definition({}, values, ReductionDomain(), true), {}, "", {}, {}, "",
            NameMangling::Default, DeviceAPI::Host, Expr(), false, false, false, {}, false, false);
        holder.create_output_buffers(types, 0);
        return serialized({holder}, {});
    }
};

thread_local const string *generator_name = nullptr;  // of the Callable that is being made

thread_local int latest_pipeline = -1;

// Lives while Halide makes the code of the pipeline that this thread has just lowered.
struct MakingCode {
    const bool is_the_programs = !is_lowering;
    const int64_t started = now();
    Meanwhile<bool> quiet{is_lowering, true};

    ~MakingCode() {
        if (is_the_programs) timeline().add(COMPILING, started, now(), latest_pipeline, site_of_stack(), 1);
    }
};

struct Pipelines {
    int count = 0;
    std::map<string, int> latest;  // by the names of the outputs
    std::map<const void *, int> of_code;
};

string names_of(const vector<Function> &funcs) {
    string names;
    for (const Function &func : funcs) names += func.name() + " ";
    return names;
}

void send_pipeline(const vector<Function> &outputs, const string &name, const Target &target,
                   const vector<Argument> &arguments, const vector<Stmt> &requirements) {
    Meanwhile<bool> quiet(is_lowering, true);
    Lock lock;
    if (!channel().is_open()) return;
    std::map<string, Function> environment = build_environment(outputs);
    vector<Json> funcs, inputs, results;
    vector<string> output_names;
    for (const auto &entry : environment) funcs.push_back(describe_func(entry.second));
    for (const Function &output : outputs) {
        output_names.push_back(output.name());
        for (const Parameter &param : output.output_buffers()) results.push_back(describe_parameter(param));
    }

    InputSettings settings;
    BuffersToParameters replacing;
    Stmt checks = requirements.empty() ? Stmt() : Block::make(requirements);
    for (InferredArgument &input : infer_arguments(checks, outputs)) {
        if (input.buffer.defined()) {
            input.param = replacing.parameters[input.arg.name] = parameter_for(input.buffer);
            auto is_it = [&](const Argument &each) { return each.name == input.arg.name; };
            bool is_passed = std::any_of(arguments.begin(), arguments.end(), is_it);
            inputs.push_back(describe_parameter(input.param, array(json(input.buffer.raw_buffer()), is_passed)));
        } else {
            inputs.push_back(describe_parameter(input.param));
        }
        settings.add(input.param);
    }

    NodeList list;
    vector<Json> conditions;
    vector<Stmt> copied_requirements;
    for (const Stmt &requirement : requirements) {
        if (auto *check = requirement.as<AssertStmt>()) {
            conditions.push_back(array(list(check->condition), list(check->message)));
        }
        copied_requirements.push_back(replacing.mutate(requirement));
    }
    auto [copied_outputs, copies] = deep_copy(outputs, environment);
    for (auto &entry : copies) {
        for (ExternFuncArgument &argument : entry.second.extern_arguments()) {
            if (argument.is_buffer()) argument = replacing.parameters.at(argument.buffer.name());
        }
        if (!replacing.parameters.empty()) entry.second.mutate(&replacing);
    }
    vector<uint8_t> pipeline = serialized(copied_outputs, copied_requirements), constraints = settings.bytes();

    vector<Json> listed;
    for (const Argument &each : arguments) {
        if (each.is_output()) continue;
        listed.push_back(array(each.name, json(each.type), each.is_buffer() ? json(int(each.dimensions)) : null));
    }

    int number = latest_pipeline = forever<Pipelines>().latest[names_of(outputs)] = forever<Pipelines>().count++;
    send_sites();
    channel().tell_and_share_memory(array(
        "Pipeline", number, name, target.to_string(), funcs, output_names, inputs, results,
        list.listed(), conditions, stretch(pipeline), stretch(constraints), settings.names, sizeof(Func), listed));
}

}  // namespace

Module Halide::Internal::lower(const vector<Function> &outputs, const string &name, const Target &target,
                               const vector<Argument> &arguments, LinkageType linkage,
                               const vector<Stmt> &requirements, bool trace, const vector<IRMutator *> &passes) {
    ORIGINAL(Module(const vector<Function> &, const string &, const Target &, const vector<Argument> &,
                    LinkageType, const vector<Stmt> &, bool, const vector<IRMutator *> &));
    bool is_the_programs = !is_lowering;
    Meanwhile<bool> quiet(is_lowering, true);
    int64_t started = now();
    Module module = original(outputs, name, target, arguments, linkage, requirements, trace, passes);
    if (is_the_programs) {
        int64_t lowered = now();
        send_pipeline(outputs, generator_name ? *generator_name : name, target, arguments, requirements);
        timeline().add(COMPILING, started, lowered, latest_pipeline, site_of_stack());
        timeline().add(PROFILING, lowered, now());
    }
    if (is_the_programs && !passes.empty()) {
        std::fprintf(stderr, "%s: it is profiled without its custom lowering passes.\n", name.c_str());
    }
    return module;
}

Callable AbstractGenerator::compile_to_callable(const JITHandlers *handlers, const std::map<string, JITExtern> *externs) {
    ORIGINAL(Callable(AbstractGenerator *, const JITHandlers *, const std::map<string, JITExtern> *));
    const string own_name = name();
    Meanwhile<const string *> naming(generator_name, &own_name);
    return original(this, handlers, externs);
}

void Module::compile(const std::map<OutputFileType, string> &files) const {
    ORIGINAL(void(const Module *, const std::map<OutputFileType, string> &));
    MakingCode making;
    original(this, files);
}

JITCache Pipeline::compile_jit_cache(const Module &module, vector<Argument> arguments, const vector<Function> &outputs,
                                     const std::map<string, JITExtern> &externs, const Target &target) {
    ORIGINAL(JITCache(const Module &, vector<Argument>, const vector<Function> &,
                      const std::map<string, JITExtern> &, const Target &));
    MakingCode making;
    JITCache made = original(module, std::move(arguments), outputs, externs, target);
    Lock lock;
    auto &pipelines = forever<Pipelines>();
    auto found = pipelines.latest.find(names_of(outputs));
    if (found != pipelines.latest.end() && made.jit_module.compiled()) {
        pipelines.of_code[made.jit_module.main_function()] = found->second;
    }
    return made;
}
