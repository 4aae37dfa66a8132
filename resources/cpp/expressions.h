// Expressions and definitions as JSON. Funcs and parameters go by name, so nothing is kept alive.

namespace {

Json json(const Type &type) { return array(int(type.code()), type.bits(), type.lanes()); }

// Lists each node once, after its operands. Lets are resolved.
class NodeList {
public:
    // The node's place in the list, or null if it is undefined.
    Json operator()(const Expr &expr) { return expr.defined() ? json(add(expr)) : null; }

    Json operator()(const vector<Expr> &exprs) { return json(add_all(exprs)); }

    Json listed() const { return json(nodes); }

private:
    vector<int> add_all(const vector<Expr> &exprs) {
        vector<int> places;
        for (const Expr &expr : exprs) {
            places.push_back(add(expr));
        }
        return places;
    }

    int add(const Expr &expr) {
        auto found = places.find(expr);
        return found != places.end() ? found->second : places[expr] = add_new(expr);
    }

    int node(const Expr &expr, const char *kind, const vector<Expr> &args = {},
             const string &name = "", int index = 0) {
        vector<int> operands = add_all(args);
        nodes.push_back(array(kind, json(expr.type()), site_of(expr), operands, name, index));
        return nodes.size() - 1;
    }

    int add_new(const Expr &e) {
#define BINARY(Node) \
    if (auto *op = e.as<Node>()) return node(e, #Node, {op->a, op->b});
        BINARY(Add) BINARY(Sub) BINARY(Mul) BINARY(Div) BINARY(Mod) BINARY(Min) BINARY(Max)
        BINARY(EQ) BINARY(NE) BINARY(LT) BINARY(LE) BINARY(GT) BINARY(GE) BINARY(And) BINARY(Or)
        if (auto *op = e.as<IntImm>()) return node(e, "Int", {}, std::to_string(op->value));
        if (auto *op = e.as<UIntImm>()) return node(e, "Int", {}, std::to_string(op->value));
        if (auto *op = e.as<FloatImm>()) return node(e, "Float", {}, std::to_string(reinterpret_bits<uint64_t>(op->value)));
        if (auto *op = e.as<StringImm>()) return node(e, "String", {}, op->value);
        if (auto *op = e.as<Cast>()) return node(e, "Cast", {op->value});
        if (auto *op = e.as<Reinterpret>()) return node(e, "Reinterpret", {op->value});
        if (auto *op = e.as<Not>()) return node(e, "Not", {op->a});
        if (auto *op = e.as<Select>()) return node(e, "Select", {op->condition, op->true_value, op->false_value});
        if (auto *op = e.as<Let>()) return add_let(op);
        if (auto *op = e.as<Variable>()) return add_variable(op);
        if (auto *op = e.as<Call>()) return add_call(op);
        return node(e, "Lowered");  // a load or a vector, which only internal calls can make
    }

    int add_let(const Let *op) {
        int value = add(op->value);
        auto outer = lets.find(op->name);
        int hidden = outer == lets.end() ? -1 : outer->second;
        bool is_reused = !let_names.insert(op->name).second;
        if (is_reused) places.clear();  // the same nodes now mean something else
        lets[op->name] = value;
        int body = add(op->body);
        if (is_reused) places.clear();
        if (hidden < 0) {
            lets.erase(op->name);
        } else {
            lets[op->name] = hidden;
        }
        return body;
    }

    int add_variable(const Variable *op) {
        if (op->param.defined()) return node(op, op->param.is_buffer() ? "Shape" : "Param", {}, op->name);
        if (op->image.defined()) return node(op, "Shape", {}, op->name);
        auto let = lets.find(op->name);
        return let != lets.end() ? let->second : node(op, "Var", {}, op->name);
    }

    int add_call(const Call *op) {
        if (op->call_type == Call::Halide) return node(op, "Func", op->args, op->name, op->value_index);
        if (op->call_type == Call::Image) return node(op, "Image", op->args, op->name);
        return node(op, op->is_intrinsic() ? "Intrinsic" : "Extern", op->args, op->name);
    }

    vector<Json> nodes;
    std::map<Expr, int, ExprCompare> places;
    std::map<string, int> lets;
    std::set<string> let_names;
};

Json json(const Definition &definition) {
    NodeList list;
    vector<Json> rvars;
    for (const ReductionVariable &rvar : definition.schedule().rvars()) {
        rvars.push_back(array(rvar.var, list(rvar.min), list(rvar.extent)));
    }
    Json args = list(definition.args()), values = list(definition.values());
    Json predicate = is_const_one(definition.predicate()) ? null : list(definition.predicate());
    return array(list.listed(), args, values, rvars, predicate);
}

// What the program did to one Func. Steps are numbered across all Funcs.
struct History {
    struct Step {
        int number;
        Site site;
    };
    vector<Step> definitions;
    std::map<int, Json> as_written;  // the stages that a directive has since rewritten
    vector<Json> directives;
    vector<LoopLevel> levels;  // which directives refer to by index: `set` may still move them
};

struct Histories {
    std::map<string, History> by_name;  // Halide keeps the names of Funcs apart
    std::map<string, Site> of_constraints;
    int steps = 0;
};

Histories &histories() { return forever<Histories>(); }

// C++ evaluates the left of an assignment last, so the latest `f(...)` is the one being defined.
Site note_definition(const Function &func) {
    if (is_lowering) return NO_SITE;
    Lock lock;
    auto left = sites().of_latest_reference.find(func.get_contents().get());
    Site site = blamed == NO_SITE && left != sites().of_latest_reference.end() ? left->second : here();
    History &history = histories().by_name[func.name()];
    history.definitions.resize(func.has_pure_definition() + func.updates().size(), {-1, NO_SITE});
    history.definitions.push_back({histories().steps++, site});
    return site;
}

void note_constraint(const Parameter &buffer, const char *field, int dimension) {
    if (is_lowering) return;
    Site site = here();
    Lock lock;
    histories().of_constraints[buffer.name() + "." + field + "." + std::to_string(dimension)] = site;
}

}  // namespace

void Function::define(const vector<string> &args, vector<Expr> values) {
    ORIGINAL(void(Function *, const vector<string> &, vector<Expr>));
    Meanwhile<Site> blaming(blamed, note_definition(*this));
    original(this, args, std::move(values));
}

void Function::define_update(const vector<Expr> &args, vector<Expr> values, const ReductionDomain &domain) {
    ORIGINAL(void(Function *, const vector<Expr> &, vector<Expr>, const ReductionDomain &));
    Meanwhile<Site> blaming(blamed, note_definition(*this));
    original(this, args, std::move(values), domain);
}

#define CONSTRAINT(field)                                                     \
    void Parameter::set_##field##_constraint(int dimension, const Expr &to) { \
        ORIGINAL(void(Parameter *, int, const Expr &));                       \
        note_constraint(*this, #field, dimension);                            \
        original(this, dimension, to);                                        \
    }
CONSTRAINT(min) CONSTRAINT(extent) CONSTRAINT(stride)
