// The `main` of a program that has none: it builds the Generators that Lanescope asks for.

namespace {

Json describe_port(const GIOBase &port, bool is_input) {
    vector<Json> types;
    if (port.gio_types_defined()) {
        for (const Type &type : port.gio_types()) types.push_back(json(type));
    }
    bool is_scalar = port.kind() == ArgInfoKind::Scalar;
    return array(port.name(), is_input, is_scalar, types, port.dims_defined() ? json(port.dims()) : null);
}

string default_of(const GeneratorParamBase &param) {
    try {
        return param.get_default_value();
    } catch (const Halide::Error &) {  // such as a LoopLevel that is yet to be set
        return "";
    }
}

Json describe_generator(const string &name) {
    AbstractGeneratorPtr made = GeneratorRegistry::create(name, GeneratorContext(get_host_target()));
    vector<Json> params, ports;
    if (auto *generator = dynamic_cast<GeneratorBase *>(made.get())) {
        GeneratorParamInfo &declared = generator->param_info();
        // A GeneratorParam may only be read from `configure` onwards.
        generator->phase = GeneratorBase::GenerateCalled;
        for (GeneratorParamBase *param : declared.generator_params()) {
            if (param->is_synthetic_param() || param->name() == "target" || param->name() == "autoscheduler") continue;
            params.push_back(array(param->name(), param->get_c_type(), default_of(*param), param->get_type_decls()));
        }
        for (const GIOBase *input : declared.inputs()) ports.push_back(describe_port(*input, true));
        for (const GIOBase *output : declared.outputs()) ports.push_back(describe_port(*output, false));
    }
    return array(name, made->name() != name, params, ports);
}

// The words are a Generator's name, a target, a plugin or nothing, then names and values in turn.
void build_generator(const vector<string> &words) {
    Target target(words[1]);
    if (!words[2].empty()) load_plugin(words[2]);
    AutoschedulerParams autoscheduler;
    GeneratorParamsMap params;
    const string prefix = "autoscheduler.";
    for (size_t i = 3; i + 1 < words.size(); i += 2) {
        if (words[i] == "autoscheduler") {
            autoscheduler.name = words[i + 1];
        } else if (starts_with(words[i], prefix)) {
            autoscheduler.extra[words[i].substr(prefix.size())] = words[i + 1];
        } else {
            params[words[i]] = words[i + 1];
        }
    }
    AbstractGeneratorPtr generator = GeneratorRegistry::create(words[0], GeneratorContext(target, autoscheduler));
    generator->set_generatorparam_values(params);
    Pipeline pipeline = generator->build_pipeline();
    if (!autoscheduler.name.empty()) pipeline.apply_autoscheduler(target, autoscheduler);

    vector<Json> ports;
    vector<Argument> arguments;
    for (const AbstractGenerator::ArgInfo &port : generator->arginfos()) {
        vector<string> names;
        if (port.dir == ArgInfoDirection::Input) {
            for (const Parameter &param : generator->input_parameter(port.name)) {
                names.push_back(param.name());
                auto kind = param.is_buffer() ? Argument::InputBuffer : Argument::InputScalar;
                arguments.emplace_back(param.name(), kind, param.type(), param.dimensions(), ArgumentEstimates());
            }
        } else {
            for (const Func &func : generator->output_func(port.name)) names.push_back(func.output_buffers()[0].name());
        }
        for (size_t i = 0; i < names.size(); i++) {
            ports.push_back(array(names.size() > 1 ? port.name + "_" + std::to_string(i) : port.name, names[i]));
        }
    }
    vector<Function> outputs;
    for (const Func &output : pipeline.outputs()) outputs.push_back(output.function());
    send_pipeline(outputs, words[0], target, arguments, pipeline.requirements());
    channel().tell(array("Built", ports));
}

}  // namespace

int main(int argc, char **argv) {
    if (argc > 1) return generate_filter_main(argc, argv);  // Halide's own, which writes files
    vector<Json> generators;
    for (const string &name : GeneratorRegistry::enumerate()) generators.push_back(describe_generator(name));
    channel().tell(array("Generators", generators));
    for (vector<string> words; !(words = channel().receive_words()).empty();) build_generator(words);
    return 0;
}
