"""A pipeline as a Generator: with estimates and its own constraints, and no shape pinned."""

from __future__ import annotations

import re
from string import Template
from textwrap import indent

from ..base.errors import LanescopeError
from ..engine.ir.expr import Op
from ..engine.ir.pipeline import FuncDef, Image, Parameter, Scalar
from .cpp import CppDialect
from .measured import Measured
from .pipeline_text import PipelineText
from .python import PythonDialect

_PYTHON = Template('''\
"""A Halide generator, exported by Lanescope.

    python THIS_FILE -g $name -o . target=host
"""

import halide as hl


@hl.generator(name="$name")
class $kind:
$ports

    def generate(self):
$body


if __name__ == "__main__":
    hl.main()
''')
_CPP = Template("""\
// A Halide Generator, exported by Lanescope. Link it with Halide's GenGen, and run:
//
//     ./generator -g $name -o . target=host

#include "Halide.h"

#include <limits>

using namespace Halide;
using namespace Halide::ConciseCasts;

class $kind : public Generator<$kind> {
public:
$ports

    void generate() {
$body
    }
};

HALIDE_REGISTER_GENERATOR($kind, $name)
""")


class GeneratorText(PipelineText):
    """`generate` first gives each port a plain variable, which has all of Halide's methods."""

    def __init__(self, measured: Measured, dialect: PythonDialect | CppDialect) -> None:
        super().__init__(measured, dialect)
        self._is_python = isinstance(dialect, PythonDialect)
        self._own = "self." if self._is_python else "this->"
        self._ports: list[str] = []

    def text(self) -> str:
        name = re.sub(r"[\W_]+", "_", self._pipeline.name, flags=re.ASCII).strip("_")
        name = name if name[:1].isalpha() else f"pipeline_{name}"
        body = indent("\n".join(self.write().body), " " * 8)
        return (_PYTHON if self._is_python else _CPP).substitute(
            name=name,
            kind=f"{name.title().replace('_', '')}Generator",
            ports=indent("\n".join(self._ports), " " * 4),
            body=body,
        )

    def _arguments(self) -> None:
        for image in self._pipeline.inputs:
            self._buffer_port("Input", image, [image])
        for param, value in self._scalars.items():
            self._scalar_port(param, value)
        for func in self._pipeline.outputs:
            self._buffer_port("Output", func, list(func.outputs))
            self._declared.add(func)
        if self._is_python:
            self._limits()

    def _buffer_port(self, role: str, thing: Image | FuncDef, images: list[Image]) -> None:
        dialect, name, dimensions = self._dialect, self._names[thing], images[0].dimensions
        types = [dialect.type(image.type) for image in images]
        listed = types[0] if len(types) == 1 else dialect.listed(types)
        if not isinstance(dialect, CppDialect):
            self._ports.append(f"{name} = hl.{role}Buffer({listed}, {dimensions})")
        elif len(types) == 1:
            kind = f"Buffer<{dialect.scalar_type(images[0].type)}, {dimensions}>"
            self._ports.append(f'{role}<{kind}> {name}{{"{name}"}};')
        else:
            self._ports.append(f'{role}<Buffer<>> {name}{{"{name}", {listed}, {dimensions}}};')
        kind = "ImageParam" if role == "Input" else "Func"
        self._lines.append(dialect.assign(kind, name, self._own + name))

    def _scalar_port(self, param: Parameter, value: Scalar) -> None:
        dialect, name, type = self._dialect, self._names[param], param.type
        if not isinstance(dialect, CppDialect):
            self._ports.append(f"{name} = hl.InputScalar({dialect.type(type)})")
        elif type.kind == "handle":
            self._ports.append(f'Input<void *> {name}{{"{name}"}};')
        else:
            numbers, kind = [dialect.scalar(type, value)], dialect.scalar_type(type)
            for limit, end in ((param.low, "lowest"), (param.high, "max")) * bool(
                param.low or param.high
            ):
                if limit and limit.op is not Op.CONST:
                    raise LanescopeError(
                        f"a C++ Generator cannot have the limits of {param.name}, which vary",
                        param.span,
                    )
                widest = f"std::numeric_limits<{kind}>::{end}()"
                numbers.append(dialect.scalar(type, limit.value) if limit else widest)
            self._ports.append(f'Input<{kind}> {name}{{"{name}", {", ".join(numbers)}}};')
        self._lines.append(dialect.assign("Expr", name, self._own + name))

    def _schedule(self, directives: list[str]) -> list[str]:
        if not directives:
            return []
        inside = [f"    {line}" for line in directives]
        if self._is_python:
            return ["", "if not self.using_autoscheduler():", *inside]
        return ["", "if (!using_autoscheduler()) {", *inside, "}"]

    def _describe_buffers(self) -> None:
        dialect, pipeline = self._dialect, self._pipeline
        self._lines += ["", f"{dialect.comment} The estimates are from the call that was captured."]
        ports = {image: image for image in pipeline.inputs} | {
            f.outputs[0]: f for f in pipeline.outputs
        }
        for image, port in ports.items():
            region = dialect.listed(
                dialect.pair(str(d.min), str(d.extent)) for d in self._shapes[image]
            )
            if image.dimensions:
                self._statement(f"{self._own}{self._names[port]}.set_estimates({region})")
        for param, value in self._scalars.items():
            if param.type.kind != "handle":
                number = dialect.scalar(param.type, value)
                self._statement(f"{self._own}{self._names[param]}.set_estimate({number})")
        for image in pipeline.images:
            self._constrain(image)

    def _ending(self) -> str:
        return "self." if self._is_python else ""
