// Where the program made each expression, definition and unnamed object.
//
// A site is a number for a stack of return addresses in the executable. Lanescope finds their
// lines, and takes the first that is outside library headers.

namespace {

using Site = int;
constexpr Site NO_SITE = -1;
constexpr size_t MOST_FRAMES = 12, MOST_UNSENT_NAMES = 1 << 16;
using Stack = vector<uint32_t>;

struct Executable {
    uintptr_t base = 0, begin = 0, end = 0;

    Executable() { dl_iterate_phdr(take_first, this); }

    static int take_first(dl_phdr_info *object, size_t, void *data) {
        auto &self = *static_cast<Executable *>(data);
        self.base = object->dlpi_addr;
        for (int i = 0; i < object->dlpi_phnum; i++) {
            const auto &segment = object->dlpi_phdr[i];
            if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X)) {
                self.begin = self.base + segment.p_vaddr;
                self.end = self.begin + segment.p_memsz;
            }
        }
        return 1;
    }
};

struct Sites {
    std::map<Stack, Site> numbers;
    vector<Stack> unsent_stacks;
    vector<Json> unsent_names;
    // No node is kept alive: one that reuses an address overwrites its entry.
    std::unordered_map<const void *, Site> of_nodes;
    // For a FuncRef, by the memory of its arguments. The Func tells a stale entry.
    std::unordered_map<const void *, std::pair<const void *, Site>> of_references;
    std::unordered_map<const void *, Site> of_latest_reference;  // by Func
    // Where each Func's variable lay at each use of it, which tells an array's elements apart.
    std::map<string, std::map<Site, uintptr_t>> holders;
};

Sites &sites() { return forever<Sites>(); }

thread_local bool is_lowering = false;  // then nothing is noted
thread_local Site blamed = NO_SITE;     // for all that Halide makes on behalf of one site

template<typename T>
struct Meanwhile {
    T &variable;
    const T before;
    Meanwhile(T &variable, T value) : variable(variable), before(variable) { variable = value; }
    ~Meanwhile() { variable = before; }
};

_Unwind_Reason_Code add_frame(_Unwind_Context *frame, void *data) {
    auto &stack = *static_cast<Stack *>(data);
    const auto &executable = forever<Executable>();
    uintptr_t address = _Unwind_GetIP(frame) - 1;  // inside the call, not after it
    if (executable.begin <= address && address < executable.end) {
        stack.push_back(address - executable.base);
    }
    return stack.size() < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

Site site_of_stack() {
    Stack stack;
    _Unwind_Backtrace(add_frame, &stack);
    Lock lock;
    auto [entry, is_new] = sites().numbers.emplace(stack, sites().numbers.size());
    if (is_new) {
        sites().unsent_stacks.push_back(stack);
    }
    return entry->second;
}

Site here() { return blamed == NO_SITE ? site_of_stack() : blamed; }

// Precedes any message that holds sites.
void send_sites() {
    Lock lock;
    if (!sites().unsent_stacks.empty() || !sites().unsent_names.empty()) {
        channel().tell(array("Sites", sites().unsent_stacks, sites().unsent_names));
        sites().unsent_stacks.clear();
        sites().unsent_names.clear();
    }
}

Site site_of(const Expr &expr) {
    if (!expr.defined() || expr->node_type <= IRNodeType::StringImm || expr.as<Variable>()) {
        return NO_SITE;
    }
    Lock lock;
    auto found = sites().of_nodes.find(expr.get());
    return found == sites().of_nodes.end() ? NO_SITE : found->second;
}

Expr noted(Expr made) {
    if (!is_lowering) {
        DefiningStep step;
        Site site = step.site = here();
        Lock lock;
        sites().of_nodes[made.get()] = site;
    }
    return made;
}

void note_holder(const Func &func, Site site) {
    Lock lock;
    sites().holders[func.name()][site] = uintptr_t(&func);
}

void note_holder(const Stage &, Site) {}

void note(const FuncRef &made, const Func &holder) {
    if (!is_lowering) {
        DefiningStep step;
        Site site = step.site = here();
        if (blamed == NO_SITE) note_holder(holder, site);
        const void *func = made.func.get_contents().get();
        Lock lock;
        sites().of_references[made.args.data()] = {func, site};
        sites().of_latest_reference[func] = site;
    }
}

// `f(x, y)` becomes an Expr only where it is used, which may be far from where it is written.
Site site_of(const FuncRef &reference, const vector<Expr> &args) {
    Lock lock;
    auto found = sites().of_references.find(args.data());
    bool is_known = found != sites().of_references.end() &&
                    found->second.first == reference.func.get_contents().get();
    return is_known ? found->second.second : blamed;
}

}  // namespace

#define BINARY_NODE(Node)                                    \
    Expr Node::make(Expr a, Expr b) {                        \
        ORIGINAL(Expr(Expr, Expr));                          \
        return noted(original(std::move(a), std::move(b))); \
    }
BINARY_NODE(Add) BINARY_NODE(Sub) BINARY_NODE(Mul) BINARY_NODE(Div) BINARY_NODE(Mod)
BINARY_NODE(Min) BINARY_NODE(Max) BINARY_NODE(And) BINARY_NODE(Or)
BINARY_NODE(EQ) BINARY_NODE(NE) BINARY_NODE(LT) BINARY_NODE(LE) BINARY_NODE(GT) BINARY_NODE(GE)

Expr Cast::make(Type type, Expr value) {
    ORIGINAL(Expr(Type, Expr));
    return noted(original(type, std::move(value)));
}

Expr Reinterpret::make(Type type, Expr value) {
    ORIGINAL(Expr(Type, Expr));
    return noted(original(type, std::move(value)));
}

Expr Not::make(Expr a) {
    ORIGINAL(Expr(Expr));
    return noted(original(std::move(a)));
}

Expr Select::make(Expr condition, Expr if_true, Expr if_false) {
    ORIGINAL(Expr(Expr, Expr, Expr));
    return noted(original(std::move(condition), std::move(if_true), std::move(if_false)));
}

Expr Let::make(const string &name, Expr value, Expr body) {
    ORIGINAL(Expr(const string &, Expr, Expr));
    return noted(original(name, std::move(value), std::move(body)));
}

Expr Call::make(Type type, const string &name, const vector<Expr> &args, CallType kind,
                FunctionPtr func, int index, Buffer<> image, Parameter param) {
    ORIGINAL(Expr(Type, const string &, const vector<Expr> &, CallType, FunctionPtr, int, Buffer<>, Parameter));
    return noted(original(type, name, args, kind, std::move(func), index, std::move(image), std::move(param)));
}

// A definition rebuilds most of its nodes. Each new one inherits the site of the old.
Expr IRMutator::mutate(const Expr &expr) {
    ORIGINAL(Expr(IRMutator *, const Expr &));
    if (is_lowering) {
        return original(this, expr);
    }
    Site site = site_of(expr);
    Meanwhile<Site> blaming(blamed, site == NO_SITE ? blamed : site);
    return original(this, expr);
}

FuncRef Func::operator()(vector<Var> args) const {
    ORIGINAL(FuncRef(const Func *, vector<Var>));
    FuncRef made = original(this, std::move(args));
    note(made, *this);
    return made;
}

FuncRef Func::operator()(vector<Expr> args) const {
    ORIGINAL(FuncRef(const Func *, vector<Expr>));
    FuncRef made = original(this, std::move(args));
    note(made, *this);
    return made;
}

FuncRef::operator Expr() const {
    ORIGINAL(Expr(const FuncRef *));
    Meanwhile<Site> blaming(blamed, site_of(*this, args));
    return original(this);
}

FuncTupleElementRef FuncRef::operator[](int index) const {
    ORIGINAL(FuncTupleElementRef(const FuncRef *, int));
    FuncTupleElementRef made = original(this, index);
    if (is_lowering) return made;
    Lock lock;
    sites().of_references[made.args.data()] = {func.get_contents().get(), site_of(*this, args)};
    return made;
}

FuncTupleElementRef::operator Expr() const {
    ORIGINAL(Expr(const FuncTupleElementRef *));
    Meanwhile<Site> blaming(blamed, site_of(func_ref, args));
    return original(this);
}

// Funcs, Vars, RDoms, Params and Buffers that are given no name get one here.
string Halide::Internal::unique_name(char letter) {
    ORIGINAL(string(char));
    string name = original(letter);
    if (!is_lowering && blamed == NO_SITE && std::strchr("fvrpb", letter)) {
        Site site = here();
        Lock lock;
        auto &names = sites().unsent_names;
        if (names.size() >= MOST_UNSENT_NAMES) {  // a loop is making Buffers, as `realize` does
            names.erase(names.begin() + names.size() / 4, names.end() - names.size() / 4);
        }
        names.push_back(array(name, site));
    }
    return name;
}
