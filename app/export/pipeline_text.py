"""The statements that build a pipeline: declarations, algorithm, schedule and shapes."""

from __future__ import annotations

from ..engine.ir.expr import Op, const, node, postorder, rewrite, with_args
from ..engine.ir.pipeline import (
    OUTERMOST,
    Definition,
    FuncDef,
    Image,
    Parameter,
    ReductionVar,
)
from ..engine.ir.types import I32
from ..schedule.directive import BufferArg, FuncArg, LoopArg, ParamArg
from ..schedule.names import Named, NameTable, Naming
from ..schedule.printer import print_directives
from .dialect import BufferSpec, Dialect, ProgramParts
from .expressions import SUM, ExpressionWriter
from .measured import Measured
from .schedule_text import directives_of

_FEATURES = {
    "opencl": "OpenCL",
    "cuda": "CUDA",
    "metal": "Metal",
    "vulkan": "Vulkan",
    "webgpu": "WebGPU",
    "d3d12compute": "D3D12Compute",
    "strict_float": "StrictFloat",
}
# rfactor can leave a predicate with no RDom, but Halide needs one to put it on.
_SINGLE_POINT = ReductionVar("", const(I32, 0), const(I32, 1))


class PipelineText:
    def __init__(self, measured: Measured, dialect: Dialect) -> None:
        self._measured, self._pipeline, self._dialect = measured, measured.pipeline, dialect
        self._shapes = dict(zip(self._pipeline.images, measured.shapes, strict=True))
        self._names = identifiers(measured)
        pairs = zip(self._pipeline.params, measured.values, strict=True)
        self._scalars = {param: value for param, value in pairs if self._takes(param)}
        self._lines: list[str] = []
        self._variables: dict[str, list[str]] = {"Var": [], "RVar": []}
        self._rvars: dict[Definition, dict[str, str]] = {}
        self._declared: set[FuncDef] = set()
        self._expressions = ExpressionWriter(dialect, self._names, self._lines, self._buffer_name)
        reads = self._expressions.reads
        for param in self._pipeline.params:
            if param.element is not None and param not in self._scalars:
                read = rewrite(param.element, with_args, dict(reads))
                reads[node(Op.PARAM, param.type, (), param)] = read

    def write(self) -> ProgramParts:
        pipeline, names, lines = self._pipeline, self._names, self._lines
        self._arguments()
        for func in pipeline.funcs:
            lines.append("")
            self._define(func)
        known: dict[Named, str] = {FuncArg(func.name): names[func] for func in pipeline.funcs}
        known |= {ParamArg(param.name): names[param] for param in pipeline.params}
        known |= {BufferArg(image.name): self._buffer_name(image) for image in pipeline.images}
        printed = print_directives(directives_of(pipeline), _Naming(self, known))
        lines += self._schedule(printed)
        self._describe_buffers()
        self._requirements(self._ending())
        features = self._measured.features | ({"strict_float"} if pipeline.strict_float else set())
        return ProgramParts(
            pipeline.name,
            [*self._declared_variables(), *lines],
            [self._buffer(image) for image in pipeline.inputs],
            [self._buffer(image) for image in pipeline.images[len(pipeline.inputs) :]],
            [names[param] for param in self._scalars],
            [name for token, name in _FEATURES.items() if token in features],
        )

    def variables(self) -> dict[str, tuple[str, bool]]:
        """After `write`: our name for each of Halide's variables, and whether it is an RVar."""
        found = {
            self._names[kind, name]: (name, kind == "RVar")
            for kind, names in self._variables.items()
            for name in names
        }
        for rvars in self._rvars.values():
            found |= {text.replace(".", "$"): (name, True) for name, text in rvars.items()}
        return found

    def _takes(self, param: Parameter) -> bool:
        """Other elements stay Params, as Halide takes no read of an ImageParam in an RDom."""
        return not param.is_index

    def _buffer_name(self, image: Image) -> str:
        """An output has a buffer before it is defined only if it is declared with its types."""
        if image in self._pipeline.inputs:
            return self._names[image]
        func, dialect = next(f for f in self._pipeline.outputs if image in f.outputs), self._dialect
        self._declare(func, dialect.listed(map(dialect.type, func.types)), len(func.args))
        index = func.outputs.index(image)
        buffer = "output_buffer()" if len(func.types) == 1 else f"output_buffers()[{index}]"
        return f"{self._names[func]}.{buffer}"

    def _declare(self, func: FuncDef, *signature: object) -> None:
        if func not in self._declared:
            self._declared.add(func)
            name, label = self._names[func], self._label(func)
            self._lines.append(self._dialect.construct("Func", name, *signature, label))

    def _buffer(self, image: Image) -> BufferSpec:
        return BufferSpec(self._names[image], image.type, self._shapes[image])

    def _label(self, thing: Image | Parameter | FuncDef) -> str:
        """Halide keeps "." and "$" for its own names."""
        return self._dialect.string(thing.name.replace(".", "_").replace("$", "_"))

    def _statement(self, text: str) -> None:
        self._lines.append(text + self._dialect.end)

    def _arguments(self) -> None:
        dialect, names = self._dialect, self._names
        for image in self._pipeline.inputs:
            fields = dialect.type(image.type), image.dimensions, self._label(image)
            self._lines.append(dialect.construct("ImageParam", names[image], *fields))
        for param, value in self._scalars.items():
            number = dialect.scalar(param.type, value)
            self._lines += dialect.parameter(names[param], param.type, self._label(param), number)
        self._limits()

    def _limits(self) -> None:
        names = self._names
        for param in self._pipeline.params:
            for end, limit in (("min", param.low), ("max", param.high)):
                if limit is not None:
                    self._statement(
                        f"{names[param]}.set_{end}_value({self._expressions.one(limit)})"
                    )

    def _loop_name(self, stage: Definition, name: str, reduces: bool) -> str:
        if name == OUTERMOST:
            return self._dialect.member("Var", "outermost()")
        if reduces and name in self._rvars.get(stage, ()):
            return self._rvars[stage][name]
        key = "RVar" if reduces else "Var", name
        if key not in self._names:
            self._variables[key[0]].append(name)
        return self._names.give(key, name)

    def _declared_variables(self) -> list[str]:
        dialect, names = self._dialect, self._names
        return [
            dialect.construct(kind, names[kind, name], dialect.string(names[kind, name]))
            for kind, declared in self._variables.items()
            for name in declared
        ]

    def _define(self, func: FuncDef) -> None:
        dialect, name, expressions = self._dialect, self._names[func], self._expressions
        pure = {arg: self._loop_name(func.stages[0], arg, False) for arg in func.args}
        for stage in func.stages:
            expressions.variables = pure
            expressions.variables = pure | self._domain(stage)
            writes = [(stage.args, stage.values), *stage.scattered]
            roots = [root for args, values in writes for root in (*args, *values)]
            if stage.predicate is not None:
                domain = self._names["RDom", stage]
                self._statement(f"{domain}.where({expressions.one(stage.predicate)})")
            texts, count = expressions.write(roots), len(stage.args) + len(stage.values)
            parts = [str(text) for text in texts[:count]]
            if stage.scattered:
                for index in range(count):
                    every = [expressions.as_expr(text) for text in texts[index::count]]
                    if index < len(stage.args) and len({each.text for each in every}) == 1:
                        continue  # a Var must stand alone to be pure
                    name_of = "scatter" if index < len(stage.args) else "gather"
                    parts[index] = dialect.call(name_of, dialect.listed(every))
            args, values = parts[: len(stage.args)], parts[len(stage.args) :]
            used = {expr.name for expr in postorder(roots) if expr.op is Op.VAR}
            if stage in self._rvars and used.isdisjoint(self._rvars[stage]):
                # Only a mention ties an RDom to an update.
                rvar, value = next(iter(self._rvars[stage].values())), texts[len(args)]
                same = expressions.as_expr(value).inside(SUM)
                values[0] = dialect.call("select", f"{rvar} < 0", same, same)
            right = values[0] if len(values) == 1 else dialect.tuple(values)
            self._declare(func)
            self._statement(f"{dialect.index(name, args)} = {right}")

    def _domain(self, stage: Definition) -> dict[str, str]:
        if not stage.rvars and stage.predicate is None:
            return {}
        rvars = stage.rvars or (_SINGLE_POINT,)
        dialect, name = self._dialect, self._names.give(("RDom", stage), "r")
        limits = self._expressions.write([e for r in rvars for e in (r.min, r.extent)])
        pairs = zip(limits[::2], limits[1::2], strict=True)
        ranges = dialect.listed(dialect.range(low.text, extent.text) for low, extent in pairs)
        self._lines.append(dialect.construct("RDom", name, ranges, dialect.string(name)))
        self._rvars[stage] = {
            rvar.name: f"{name}.{'xyzw'[d]}" if d < 4 else f"{name}[{d}]"
            for d, rvar in enumerate(rvars)
        }
        return self._rvars[stage]

    def _schedule(self, directives: list[str]) -> list[str]:
        return ["", f"{self._dialect.comment} The schedule.", *directives]

    def _ending(self) -> str:
        """Gives what stands before `add_requirement`."""
        outputs = self._dialect.listed(self._names[func] for func in self._pipeline.outputs)
        self._lines += ["", self._dialect.pipeline(outputs)]
        return "pipeline."

    def _constrain(self, image: Image) -> None:
        """As the program did. Halide gives each buffer a first stride of 1 by itself."""
        buffer = self._buffer_name(image)
        fields = {(each.dimension, each.field): each.value for each in image.constraints}
        if image.dimensions and (0, "stride") not in fields:
            self._statement(f"{buffer}.dim(0).set_stride({self._dialect.call('Expr')})")
        for (dimension, field), value in fields.items():
            if (dimension, field, value.plain) != (0, "stride", const(I32, 1)):
                text = self._expressions.as_expr(self._expressions.one(value))
                self._statement(f"{buffer}.dim({dimension}).set_{field}({text})")
        if image.host_alignment > image.type.bytes:
            self._statement(f"{buffer}.set_host_alignment({image.host_alignment})")

    def _describe_buffers(self) -> None:
        self._lines += ["", f"{self._dialect.comment} The shapes that it was measured under."]
        later = {image for func in self._pipeline.outputs for image in func.outputs[1:]}
        for image in self._pipeline.images:
            self._pin(image, with_bounds=image not in later)  # a Tuple's follow its first's

    def _pin(self, image: Image, with_bounds: bool) -> None:
        for d, dim in enumerate(self._shapes[image]):
            bounds = f".set_bounds({dim.min}, {dim.extent})" if with_bounds else ""
            self._statement(f"{self._buffer_name(image)}.dim({d}){bounds}.set_stride({dim.stride})")

    def _requirements(self, owner: str) -> None:
        for requirement in self._pipeline.requirements:
            condition, _, *values = self._expressions.write(requirement.args)
            message = self._expressions.message(requirement.message.parts, values)
            self._statement(f"{owner}add_requirement({', '.join([condition.text, *message])})")


class _Naming(Naming):
    """Each stage has an RDom of its own here, so an RVar's text depends on its stage."""

    def __init__(self, text: PipelineText, known: dict[Named, str]) -> None:
        super().__init__(text._dialect, known)
        self._names = text._names  # one scope holds the algorithm too
        self._text, self._funcs = text, {func.name: func for func in text._pipeline.funcs}

    def loop(self, loop: LoopArg, func: str, stage: int) -> str:
        stages = self._funcs[func].stages
        owners = (each for each in stages[::-1] if any(r.name == loop.name for r in each.rvars))
        owner = stages[stage] if stage >= 0 else next(owners, stages[-1])
        return self._text._loop_name(owner, loop.name, loop.is_reduction)


def identifiers(measured: Measured) -> NameTable:
    """Those of the images also name their data files."""
    pipeline, names = measured.pipeline, NameTable()
    things: list[Image | Parameter | FuncDef] = [
        *pipeline.inputs,
        *pipeline.params,
        *pipeline.funcs,
    ]
    for thing in things:
        names.give(thing, thing.name)
    for func in pipeline.outputs:
        for index, image in enumerate(func.outputs):
            names.give(image, f"{func.name}_output{index if len(func.outputs) > 1 else ''}")
    return names
