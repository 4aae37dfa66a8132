"""Random algorithms: inputs, Funcs with their updates, and outputs of awkward sizes."""

from tests.support.fuzz.expressions import (
    FLOATS,
    STORED,
    TYPES,
    Expressions,
    Value,
    anything,
    cast_text,
    halide_type,
    loaded,
)
from tests.support.fuzz.model import Algorithm, Func, Stage

VARS = ["x", "y", "c"]
COMMON_TYPES = ["uint8", "uint16", "int16", "int32", "float32"]
# One, primes, and each side of the usual split factors.
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 23, 24, 31, 32, 33, 37, 48, 65]
HEIGHTS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13]
MINIMUMS = [0, 0, 1, -1, 3, -2, -7, -16, 10]
MOVES = [0, 1, -1, 2, -3, 8, 13, -40]
BOUNDARIES = ["repeat_edge"] * 3 + ["repeat_image", "mirror_image", "mirror_interior", "constant"]
LAYOUTS = ["dense"] * 5 + ["padded", "padded", "transposed", "flipped"]
BUDGETS = [([0, 0, 1], [1, 2, 2, 3, 4]), ([0, 1, 1], [1, 1, 2, 2]), ([2, 2, 3], [0, 0, 1])]
MOST_POINTS = 320  # of an output: the reference evaluator is slow
REDUCTION_BITS = 5  # an RDom has at most 2 ** 5 points


def random_algorithm(rng, types=None):
    """`types` limits what inputs and Funcs hold; values in between may have others."""
    return _Writer(rng, types).write()


class _Writer:
    def __init__(self, rng, types):
        self.rng = rng
        self.types = rng.choices(types or TYPES + COMMON_TYPES * 2, k=rng.randint(1, 3))
        self.values = Expressions(rng, self.types * 3 + (types or TYPES), self.leaf)
        # Either many Funcs to schedule or deep expressions: both at once is slow to compile.
        self.depths, self.inner_funcs = rng.choice(BUDGETS)
        self.dimensions = rng.choice([1, 2, 2, 2, 2, 3])
        # Buffers that were moved get code for any position, which takes longer to compile.
        self.minimums = rng.choice([[0], MINIMUMS])
        self.lines = ['x, y, c = hl.vars("x y c")']
        self.sources, self.funcs, self.unbound = [], [], []
        self.params, self.conditions = [], []
        self.offsets = {}  # the int32 Params that may move bounds, with their values
        self.domains = 0
        self.stage = Stage([])  # the one being written
        self.own_values = []  # how it may refer to its own Func

    def chance(self, probability):
        return self.rng.random() < probability

    def write(self):
        rng = self.rng
        for index in range(rng.randint(0, 2)):
            self.add_param(f"p{index}")
        for index in range(rng.randint(1, 2)):
            self.add_input(f"in{index}")
        for _ in range(rng.choice(self.inner_funcs)):
            self.add_func(None)
        region = self.output_region()
        if self.chance(0.15):
            self.add_func(region if self.chance(0.5) else self.output_region())
        self.add_func(region)
        if self.chance(0.06):
            self.add_consumer_of_output()
        outputs = ", ".join(self.output(func) for func in self.funcs if func.region is not None)
        used = set().union(*(func.calls for func in self.funcs))
        unbound = [source for source in self.unbound if source.name in used]
        inputs = ", ".join(f'({s.name}, "{s.types[0]}", {rng.randrange(99)})' for s in unbound)
        run = f"realize([{outputs}], [{inputs}]{self.earlier_call()})"
        return Algorithm(self.lines, self.funcs, [s.name for s in unbound], self.conditions, run)

    def earlier_call(self):
        if not self.chance(0.3):
            return ""
        moves = [self.rng.choice(MOVES) for _ in range(self.dimensions)]
        offsets = self.offsets.items()
        params = ", ".join(f"({p}, {value}, {self.rng.choice(MOVES)})" for p, value in offsets)
        return f", earlier=({moves}, [{params}])"

    def output_region(self):
        while True:
            extents = [self.rng.choice(sizes) for sizes in (WIDTHS, HEIGHTS, HEIGHTS[:4])]
            points = 1
            for extent in extents[: self.dimensions]:
                points *= extent
            if points <= MOST_POINTS:
                return [(self.rng.choice(self.minimums), e) for e in extents[: self.dimensions]]

    def output(self, func):
        if func.in_place:
            return f"({func.name}, {func.name}_buffer)"
        layout, salt = self.rng.choice(LAYOUTS), self.rng.randrange(99)
        if layout == "transposed" and len(func.types) > 1:
            layout = "dense"  # Halide fails on a Tuple output with a free stride
        elif layout == "transposed":
            self.lines.append(f"{func.name}.output_buffer().dim(0).set_stride(hl.Expr())")
        buffers = [f'buffer("{dtype}", {func.region}, {salt}, "{layout}")' for dtype in func.types]
        return f"({func.name}, {', '.join(buffers)})"

    def add_param(self, name):
        if self.chance(0.5):
            self.offsets[name] = self.rng.randint(-2, 3)
            self.lines.append(f'{name} = hl.Param(hl.Int(32), "{name}", {self.offsets[name]})')
            dtype = "int32"
        else:
            dtype = self.rng.choice([t for t in self.types if t != "float16"] or ["int32"])
            value = self.rng.randint(0, 7)
            value = value / 2 if dtype in FLOATS else value > 3 if dtype == "bool" else value
            self.lines.append(f'{name} = hl.Param({halide_type(dtype)}, "{name}", {value})')
        self.params.append(loaded(f"hl.Expr({name})", dtype))
        self.conditions.append(f"hl.Expr({name})" if dtype == "bool" else f"{name} > 1")

    def add_input(self, name):
        rng = self.rng
        dimensions = self.dimensions if self.chance(0.85) else rng.randint(1, 3)
        source = Func(name, VARS[:dimensions], [rng.choice(self.types)])
        self.sources.append(source)
        if self.chance(0.4):
            arguments = f'{halide_type(source.types[0])}, {dimensions}, "{name}"'
            self.lines.append(f"{name} = hl.ImageParam({arguments})")
            self.unbound.append(source)
            return
        sizes = (WIDTHS, HEIGHTS, HEIGHTS[:4])[:dimensions]
        region = [(rng.choice(self.minimums), rng.choice(choices)) for choices in sizes]
        made = (
            f'buffer("{source.types[0]}", {region}, {rng.randrange(99)}, "{rng.choice(LAYOUTS)}")'
        )
        self.lines.append(f"{name} = {self.boundary(made, source.types[0])})")

    def boundary(self, source, dtype):
        """The call, less its closing bracket."""
        kind = self.rng.choice(BOUNDARIES)
        if kind == "constant":
            return (
                f"hl.BoundaryConditions.constant_exterior({source}, {self.values.constant(dtype)}"
            )
        return f"hl.BoundaryConditions.{kind}({source}"

    def unused(self):
        called = set().union(self.stage.calls, *(func.calls for func in self.funcs))
        return [source for source in self.sources if source.name not in called]

    def leaf(self, depth):
        roll, variables = self.rng.random(), [*self.stage.vars, *self.stage.rvars]
        if roll < 0.12 and variables:
            return Value(f"hl.Expr({self.rng.choice(variables)})", "int32", 12)
        if roll < 0.18 and self.params:
            return self.rng.choice(self.params)
        if roll < 0.4 and self.own_values:
            return self.rng.choice(self.own_values)
        return self.load(self.rng.choice(self.sources + self.sources[-2:]))

    def load(self, source, plain=False):
        self.stage.calls.add(source.name)
        coordinates = [self.coordinate(arg, plain) for arg in source.args]
        text = f"{source.name}[{', '.join(coordinates) or '()'}]"
        index = self.rng.randrange(len(source.types))
        return loaded(text + (f"[{index}]" if len(source.types) > 1 else ""), source.types[index])

    def coordinate(self, arg, plain):
        rng, pure, reducing = self.rng, self.stage.vars, list(self.stage.rvars)
        if not pure and not reducing:
            return str(rng.randint(-2, 4))
        other = rng.choice(pure + reducing)
        if reducing and arg in pure and self.chance(0.55):
            scale = rng.choice(["", "", "", "2 * ", "3 * "])
            return f"{scale}{arg} {rng.choice('++-')} {rng.choice(reducing)}"
        v = arg if arg in pure and self.chance(0.93) else rng.choice(reducing or pure)
        k, n = rng.choice([-3, -2, -1, -1, 1, 1, 2, 3]), rng.choice([2, 2, 2, 3, 4])
        roll = rng.random()
        if roll < 0.4:
            return v
        if roll < 0.7 or plain:
            return f"{v} + {k}".replace("+ -", "- ")
        if roll < 0.77:
            return self.data_coordinate(v)
        forms = [f"{n} * {v}", f"{n} * {v} + {k}", f"{v} // {n}", f"({v} + {k}) // {n}"] * 2
        forms += [f"{k} - {v}", f"{v} % {n}", str(k), f"{v} + {other}", f"{v} - {other}"]
        forms += [f"hl.min({v}, {k + 5})", f"hl.max({v}, {k})", f"hl.clamp({v}, {k}, {k + 9})"]
        forms += [f"{v} // 2 + 2 * ({v} % 2) - 1", f"hl.select({other} < {k}, {v} + 1, {v} - 2)"]
        forms += [f"{v} >> 1", f"hl.i32(hl.abs({v} - 3))", f"{v} * 3 // 2", f"{v} // -2"]
        forms += [f"{v} - {v} % {n}", f"{v} + 1 - {v} // {n} * {n}", f"{v} - hl.min({v}, {k})"]
        forms += [f"hl.select({v} > {k}, {v} - 1, {k})", f"hl.select({v} < 4, {v}, 7 - {v})"]
        forms += [f"~hl.Expr({v})", f"hl.max({v}, {other}) - {v}", f"({v} ^ 3) % 8"]
        forms += [f"{v} + {name}" for name in self.offsets] * 2
        forms += [f"hl.halving_add({v}, {v} + {k})", f"hl.rounding_halving_add({v}, {other})"]
        forms += [f"hl.halving_sub({v}, {k})", f"hl.rounding_shift_right({v}, {n - 1})"]
        return rng.choice(forms)

    def data(self, dtype):
        return self.values.convert(self.load(self.rng.choice(self.sources), plain=True), dtype)

    def data_coordinate(self, v):
        roll = self.rng.random()
        if roll < 0.15:  # a whole table, or a part of it
            return f"hl.i32({self.data('uint8')}{self.rng.choice(['', ' >> 2', ' >> 4', ' % 32'])})"
        if roll < 0.25:
            scaled = self.rng.choice([f"hl.clamp({self.data('float32')}, -2, 3)", f"hl.f32({v})"])
            return f"hl.i32({self.rng.choice(['', 'hl.floor'])}({scaled} * 0.75 + 0.5))"
        if roll < 0.32:
            a, b = (f"{self.data('uint8')} % {n}" for n in (7, 12))
            forms = [f"halving_add({a}, {b})", f"rounding_halving_add({a}, {b})"]
            return f"hl.i32(hl.{self.rng.choice([*forms, f'rounding_shift_right({b}, 2)'])})"
        if roll < 0.5:
            return f"hl.clamp({self.data('int32')}, {self.rng.randint(-3, 0)}, 6)"
        narrowed = f"hl.i32({self.data('uint8')} {self.rng.choice(['% 5', '>> 6', '& 3', '/ 50'])})"
        return narrowed if roll < 0.75 else f"{v} + {narrowed}"

    def value(self, dtype, own=None):
        """`own` is the element that an update replaces. Only `exchange` reads the others."""
        self.own_values = [own] if own else self.own_values
        value = self.values.make(dtype, self.rng.choice(self.depths))
        return self.values.storable(value)

    def add_func(self, region):
        rng = self.rng
        own_size = region is None and self.chance(0.15)
        args = VARS[: rng.randint(0, 3) if own_size else self.dimensions]
        types = rng.choices(self.types, k=rng.choice([1] * 12 + [2, 2, 3]))
        func = Func(f"f{len(self.funcs)}", args, types, region=region)
        self.funcs.append(func)
        self.lines.append(f'{func.name} = hl.Func("{func.name}")')
        self.begin(func, Stage(list(args)))
        values = [self.value(dtype) for dtype in types]
        if self.chance(0.1):
            values[0] = self.inline_reduction(types[0])
        for source in self.unused():
            if region is not None or self.chance(0.6):
                term = self.values.convert(self.load(source), types[0])
                term = self.optional(term) if self.chance(0.25) else term
                values[0] = self.values.storable(self.values.combine(values[0], "+", term))
        if region is not None and len(types) == 1 and self.chance(0.12):
            values[0] = self.values.storable(self.overwrite_input(func, values[0]))
        self.define(func, args, values)
        for _ in range(rng.choice([0] * 6 + [1, 1, 1, 2])):
            self.add_update(func)
        if region is None:
            self.sources.append(func)
            if args and len(types) == 1 and self.chance(0.1):
                self.add_boundary(func)

    def optional(self, value):
        """Under a condition that a whole run, row or tile may share, so a producer is skipped."""
        k, last = self.rng.randint(-1, 9), self.stage.vars[-1:]
        conditions = self.conditions * 2 + [f"{v} < {k}" for v in self.stage.vars]
        conditions += [f"{v} % 3 == 0" for v in last] + [f"({v} > 1) & ({v} < {k})" for v in last]
        source = self.rng.choice(self.sources)
        if len(source.types) == 1 and self.chance(0.25):
            at = [f"{arg} // 4" if arg in last else "0" for arg in source.args]
            self.stage.calls.add(source.name)
            element = loaded(f"{source.name}[{', '.join(at) or '()'}]", source.types[0])
            conditions = [cast_text("bool", self.values.convert(element, "bool"))]
        arms = [value._replace(text=cast_text(value.type, value)), self.values.constant(value.type)]
        self.rng.shuffle(arms)
        condition = self.rng.choice(conditions or [cast_text("bool", 1)])
        return self.values.either(f"hl.select({condition}, {{}}, {{}})", *arms)

    def overwrite_input(self, func, value):
        """The output's buffer is an input too: read at its own point, or copied at the root."""
        func.in_place, dtype, name = True, func.types[0], f"{func.name}_buffer"
        layout, salt = self.rng.choice(["dense", "padded", "flipped"]), self.rng.randrange(99)
        self.lines.append(f'{name} = buffer("{dtype}", {func.region}, {salt}, "{layout}")')
        old = loaded(f"{name}[{', '.join(func.args)}]", dtype)
        if self.chance(0.3):
            copy = Func(f"{func.name}_before", func.args, func.types)
            self.lines.append(f"{copy.name} = {self.boundary(name, dtype)}).compute_root()")
            old = self.values.combine(old, "+", self.load(copy, plain=True))
        return self.values.combine(value, "+", old)

    def add_boundary(self, inner):
        func = Func(f"f{len(self.funcs)}", inner.args, inner.types)
        ranges = [f"({self.rng.randint(-2, 2)}, {self.rng.choice(HEIGHTS)})" for _ in inner.args]
        bounded = f"{self.boundary(inner.name, inner.types[0])}, [{', '.join(ranges)}])"
        self.lines.append(f'{func.name} = hl.Func("{func.name}")')
        self.begin(func, Stage(list(func.args), calls={inner.name}))
        self.define(func, func.args, [f"{bounded}[{', '.join(func.args)}]"])
        self.funcs.append(func)
        self.sources.append(func)

    def add_consumer_of_output(self):
        first = self.funcs[-1]
        func = Func(f"f{len(self.funcs)}", first.args, first.types[:1], region=first.region)
        self.funcs.append(func)
        self.lines.append(f'{func.name} = hl.Func("{func.name}")')
        self.begin(func, Stage(list(func.args), calls={first.name}))
        earlier = self.at(first, first.args)[0]
        self.define(func, func.args, [self.values.combine(earlier, "+", self.value(earlier.type))])

    def begin(self, func, stage):
        self.stage, self.own_values = stage, []
        func.stages.append(stage)

    def define(self, func, args, values):
        text = ", ".join(map(str, values))
        text = f"({text})" if len(values) > 1 else text
        self.lines.append(f"{func.name}[{', '.join(args) or '()'}] = {text}")

    def at(self, func, args):
        text = f"{func.name}[{', '.join(args) or '()'}]"
        if len(func.types) == 1:
            return [loaded(f"hl.Expr({text})", func.types[0])]
        return [loaded(f"hl.Expr({text}[{i}])", dtype) for i, dtype in enumerate(func.types)]

    def domain(self, ranges):
        name = f"r{self.domains}"
        self.domains += 1
        written = [f"({low}, {extent})" for low, extent in ranges]
        if self.offsets and self.chance(0.1):
            param, value = self.rng.choice(list(self.offsets.items()))
            written[-1] = f"({ranges[-1][0]}, {param} + {ranges[-1][1] - value})"
        self.lines.append(f"{name} = hl.RDom([{', '.join(written)}])")
        return name, {f"{name}.{'xy'[d]}": extent for d, (_, extent) in enumerate(ranges)}

    def any_domain(self):
        extents = self.rng.choice([[1], [2], [3], [4], [5], [8], [9], [17], [2, 2], [3, 3], [4, 3]])
        return self.domain([(self.rng.choice([0, 0, -1, -2, 1]), extent) for extent in extents])

    def term(self, dtype):
        """A value that depends on the RDom, and is small enough to be summed over it."""
        if dtype in ("int32", "uint16", "uint32", "uint64") and self.chance(0.3):
            return self.short_term(dtype)
        if dtype == "bool":
            moving = Value(f"({self.rng.choice(list(self.stage.rvars))} % 3 == 0)", dtype, 1)
        else:
            moving = Value(f"hl.Expr({self.rng.choice(list(self.stage.rvars))})", "int32", 6)
        value = self.values.combine(self.value(dtype), "+", self.values.convert(moving, dtype))
        if dtype not in STORED:
            return value
        bits, fraction = STORED[dtype]
        return self.values.limit(value, max(bits - REDUCTION_BITS, 2), fraction)

    def short_term(self, dtype):
        """A product or a distance of bytes, which instructions can sum in groups."""
        rvar = self.rng.choice(list(self.stage.rvars))
        a, b = f"({self.data('uint8')} + hl.u8({rvar}))", self.data("uint8")
        if dtype == "int32":
            return Value(f"(hl.i32({a} >> 4) * (hl.i32({b} >> 4) - 8))", dtype, 7)
        product = f"({cast_text(dtype, a)} * {cast_text(dtype, b)})"
        forms = [product, cast_text(dtype, f"hl.absd({a}, {b})"), cast_text(dtype, a)]
        return anything(self.rng.choice(forms), dtype)

    def inline_reduction(self, dtype):
        # A schedule cannot name the Func that this makes, so what it calls must be computed
        # further out. That holds, since those calls are put down to the enclosing stage.
        _, self.stage.rvars = self.any_domain()
        names = ["maximum", "minimum", "argmax", "argmin"]
        names += {"bool": [], "float16": []}.get(dtype, ["sum"] * 4)
        name = self.rng.choice(names + ([] if dtype in (*STORED, "bool") else ["product"]))
        term = self.term(dtype)
        if dtype in ("int32", "int64") and name != "sum":
            # Halide 21 overflows as it compares with the type's limit, unless a `%` must stay.
            term = f"({term} + {cast_text(dtype, self.data('uint8'))}) % 251"
        text = f"hl.{name}({term})"
        self.stage.rvars = {}
        if name.startswith("arg"):
            return self.values.storable(self.values.convert(Value(f"{text}[0]", "int32", 6), dtype))
        return self.values.storable(loaded(text, dtype))

    def add_update(self, func):
        forms = [self.reduction, self.reduction, self.pointwise]
        if len(func.types) > 1:
            forms += [self.exchange] * 2
        if len(func.types) > 1 and func.types[0] != "bool":
            forms += [self.best] * 3
        if func.args:
            forms += [self.scan, self.scatter, self.line, self.disjoint, self.mark]
        self.rng.choice(forms)(func)

    def accumulate(self, func, args):
        """Defines an update that folds terms into `func[args]`."""
        current = self.at(func, args)
        self.stage.commutative = self.chance(0.7)
        values = []
        for old in current:
            if self.stage.commutative:
                forms = {"bool": ["{} | {}", "{} & {}"]}.get(old.type)
                forms = forms or ["hl.max({}, {})", "hl.min({}, {})"]
                forms += [] if old.type in ("bool", "float16") else ["{} + {}"] * 4
                if old.type in ("uint8", "uint16", "uint32"):
                    one = cast_text(old.type, self.rng.choice([1, 100]))
                    forms += ["hl.saturating_add({}, {})", f"hl.saturating_add({{}}, {one})"] * 2
                    forms += ["{1} - (3 - {0})", "{0} - {0} * {1}"]
                values.append(self.rng.choice(forms).format(old, self.term(old.type)))
            else:
                self.own_values = [old]
                mixed = self.values.combine(self.term(old.type), "-", old)
                values.append(self.values.storable(mixed))
        self.define(func, args, values)

    def restrict(self, domain):
        if self.chance(0.25):
            r, other = (
                self.rng.choice(list(self.stage.rvars)),
                [*self.stage.vars, *self.stage.rvars],
            )
            v = self.rng.choice(other)
            forms = [f"{r} <= {v} + 1", f"{r} + {v} < 6", f"{r} % 2 == 0", f"{r} * {r} + {v} < 9"]
            condition = self.rng.choice(forms) if self.chance(0.7) else self.values.condition(0)
            self.lines.append(f"{domain}.where({condition})")

    def pointwise(self, func):
        self.begin(func, Stage(list(func.args)))
        current = self.at(func, func.args)
        mixed = [self.values.combine(old, "+", self.value(old.type, old)) for old in current]
        values = [self.values.storable(value) for value in mixed]
        if len(values) == 1 and self.chance(0.25):
            undefined = f"hl.undef({halide_type(func.types[0])})"
            values = [f"hl.select({self.values.condition(0)}, {values[0]}, {undefined})"]
        self.define(func, func.args, values)

    def reduction(self, func):
        domain, rvars = self.any_domain()
        self.begin(func, Stage(list(func.args), rvars))
        self.restrict(domain)
        self.accumulate(func, func.args)

    def exchange(self, func):
        """Elements of a Tuple that read each other, as in an argmin.

        Halide 21 overlooks such a read under a shift or the like, so there is only a select.
        """
        _, rvars = self.any_domain()
        self.begin(func, Stage(list(func.args), rvars))
        current = self.at(func, func.args)
        terms = [self.term(dtype) for dtype in func.types]
        better = f"{terms[0]} {'!=' if func.types[0] == 'bool' else '<'} {current[0]}"
        kept = [self.rng.choice([v for v in current if v.type == dtype]) for dtype in func.types]
        pairs = zip(kept, terms, strict=True)
        self.define(func, func.args, [f"hl.select({better}, {a}, {b})" for a, b in pairs])

    def best(self, func):
        """An argmin or argmax, rich in ties with the type's limit."""
        domain, rvars = self.any_domain()
        self.begin(func, Stage(list(func.args), rvars, picks_best=True))
        self.restrict(domain)
        (old, *others), dtype = self.at(func, func.args), func.types[0]
        name, symbol = self.rng.choice([("min", "<"), ("max", ">")])
        term = self.term(dtype)
        if dtype not in STORED:
            limit = f"{halide_type(dtype)}.{'max' if name == 'min' else 'min'}()"
            self.define(func, func.args, [limit, *others])
            func.stages.insert(-1, Stage(list(func.args)))
            term = f"hl.select({term} % 8 == 1, {term}, {limit})"
        better = f"{term} {symbol}{self.rng.choice(['', '=', '='])} {old}"
        followers = [f"hl.select({better}, {self.term(v.type)}, {v})" for v in others]
        self.define(func, func.args, [f"hl.{name}({old}, {term})", *followers])

    def disjoint(self, func):
        """Iterations that touch different points, although the index does not plainly say so."""
        d, low, extent, pure = self.axis(func)
        if extent < 2:
            return self.pointwise(func)
        domain, rvars = self.domain([(1, extent // 2)])
        self.begin(func, Stage(pure, rvars, race_free=True))
        r = f"{domain}.x"
        written, read = self.rng.choice(
            [(r, "0"), (f"({r} << 1) - 1", f"({r} << 1) - 2"), (f"hl.max({r}, 1)", "0")]
        )
        args = [*pure[:d], f"{written} + {low}", *pure[d:]]
        others = self.at(func, [*pure[:d], f"{read} + {low}", *pure[d:]])
        sums = map(self.values.combine, self.at(func, args), "+" * 3, others)
        return self.define(func, args, [self.values.storable(value) for value in sums])

    def mark(self, func):
        """Stores constants at points that may repeat."""
        d, low, extent, pure = self.axis(func)
        domain, rvars = self.any_domain()
        self.begin(func, Stage(pure, rvars, any_order=True))
        where = f"({self.rng.choice([self.data('int32'), ' + '.join(rvars)])} + {domain}.x)"
        args = [*pure[:d], f"{where} % {extent} + {low}", *pure[d:]]
        self.define(func, args, [self.values.constant(dtype) for dtype in func.types])

    def axis(self, func):
        """A dimension for an update to walk, and the coordinates that it may touch there."""
        d = self.rng.randrange(len(func.args))
        low, extent = func.region[d] if func.region else (self.rng.randint(-3, 2), 12)
        extent = self.rng.randint(1, extent) if self.chance(0.5) else extent
        return d, low, min(extent, 2**REDUCTION_BITS), func.args[:d] + func.args[d + 1 :]

    def scan(self, func):
        d, low, extent, pure = self.axis(func)
        if extent == 1:
            return self.pointwise(func)
        domain, rvars = self.domain([(low + 1, extent - 1)])
        self.begin(func, Stage(pure, rvars))
        self.restrict(domain)
        here, behind = f"{domain}.x", f"{domain}.x - 1"
        if self.chance(0.3):
            here = f"{2 * low + extent - 1} - {domain}.x"
            behind = f"{here} + 1"
        args = [*pure[:d], here, *pure[d:]]
        earlier = self.at(func, [*pure[:d], behind, *pure[d:]])
        pairs = zip(earlier, self.at(func, args), strict=True)
        mixed = [self.values.combine(old, "+", self.value(old.type, own)) for old, own in pairs]
        return self.define(func, args, [self.values.storable(value) for value in mixed])

    def scatter(self, func):
        d, low, extent, pure = self.axis(func)
        domain, rvars = self.any_domain()
        self.begin(func, Stage(pure, rvars))
        self.restrict(domain)
        target = self.data("int32") if self.chance(0.7) else f"{domain}.x * 3"
        target = self.rng.choice(
            [f"hl.clamp({target}, {low}, {low + extent - 1})", f"{target} % {extent} + {low}"]
        )
        self.accumulate(func, [*pure[:d], target, *pure[d:]])

    def line(self, func):
        """Overwrites one coordinate, or a range of them."""
        d, low, extent, pure = self.axis(func)
        if self.chance(0.35):
            where, rvars = str(low + extent - 1), {}
        else:
            domain, rvars = self.domain([(low, extent)])
            where = f"{domain}.x"
        self.begin(func, Stage(pure, rvars, race_free=True))
        if rvars:
            self.restrict(domain)
        args = [*pure[:d], where, *pure[d:]]
        self.define(func, args, [self.value(old.type, old) for old in self.at(func, args)])
