"""Checks the halide targets: their outputs, and the Func and loop of each instruction.

    micromamba create -p llvm21 -c conda-forge llvm-tools=21.1.8
    python benchmarks/halide_code.py --llvm llvm21/bin [SCRIPT ...]

The reference shares no code with Lanescope's attribution, which needs no such tools. It labels
Halide's unoptimised LLVM IR without the statement, and compiles it with debug lines by the very
LLVM and flags of Halide 21. That gives Halide's object again, byte for byte, which is checked.
Instructions count as often as they run. LLVM gives some no line, such as spills: those go by their
basic block, or else by their registers, and count as wrong where neither tells.
The exit status is 1 where a target is missed.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from floors import WORKLOADS
from iced_x86 import InstructionInfoFactory, OpAccess, Register, RegisterExt
from lanescope.engine.runtime.decoding import Decoded, Flow
from lanescope.engine.runtime.disassembly import debug_lines
from lanescope.engine.sim.x86.calibration.host import load_machine
from lanescope.engine.sim.x86.loading import CallSimulation
from lanescope.libhalide.jit import run_jit
from lanescope.profiler.options import Options
from lanescope.profiler.replay import Replay
from lanescope.profiler.targets.halide import HalideTarget
from lanescope.profiler.targets.halide.executable import HalideExecutable, recipe_of
from lanescope.programs import Program, run_program

EXAMPLES = Path(__file__).parent.parent / "resources" / "examples"
OPT = """-passes=default<O3> -vectorize-loops=false -interleave-loops=false -disable-loop-unrolling
    -forget-scev-loop-unroll -preserve-bc-uselistorder=false"""
LLC = """-O3 -filetype=obj -use-unknown-locations=Enable -fp-contract=fast -enable-unsafe-fp-math
    -enable-no-infs-fp-math -enable-no-nans-fp-math -enable-sign-dependent-rounding-fp-math"""
METADATA = """
!llvm.dbg.cu = !{!900000}
!llvm.module.flags = !{!900001}
!900000 = distinct !DICompileUnit(language: DW_LANG_C, file: !900002, emissionKind: LineTablesOnly)
!900001 = !{i32 2, !"Debug Info Version", i32 3}
!900002 = !DIFile(filename: "reference", directory: "")
"""
Label = tuple[str, str]  # Halide's names for a Func, and for a loop or ""
Lined = tuple[Decoded, int]  # with its debug line
JUMPS = (Flow.BRANCH, Flow.JUMP, Flow.OTHER)
TARGET = 0.99


def label_blocks(blocks: dict[str, list[str]], closure_of: str) -> dict[str, Label]:
    """`produce` and `for` open, and `consume` and `end_for` close."""
    labels: dict[str, Label] = {}
    pending = [(next(iter(blocks)), [closure_of.partition(".")[0]], [closure_of])]
    while pending:
        name, funcs, loops = pending.pop(0)
        if name in labels:
            continue
        if marker := re.fullmatch(r'"?\d+_(produce|consume|for|end_for)_([^"]*)"?', name):
            word, subject = marker.groups()
            if word == "produce":
                funcs = [*funcs, subject]
            elif word == "consume":
                funcs = [func for func in funcs if func != subject]
            elif word == "for":
                loops = [*loops, subject]
            elif word == "end_for" and loops[-1] == subject:
                loops = loops[:-1]
        labels[name] = funcs[-1] if funcs else "", loops[-1]
        targets = re.findall(r'label %("[^"]*"|[\w.$]+)', "\n".join(blocks[name]))
        pending += [(target, funcs, loops) for target in targets]
    return labels


def func_tagged(tag: str, module: str) -> str:
    access = re.findall(rf"(?m)^!{tag} = !{{!(\d+)", module)[0]
    return re.findall(rf'(?m)^!{access} = !{{!"([^".]+)', module)[0]


def reference(printed: str, tools: Path) -> tuple[bytes, list[Label]]:
    """The object, and the label for each of its debug lines."""
    module = printed[printed.index("; ModuleID") : printed.index("After LLVM optimizations:")]
    labels: list[Label] = [("", "")]
    scopes: list[str] = []

    def with_lines(function: re.Match[str]) -> str:
        heading, *body = function[0].splitlines()
        blocks: dict[str, list[str]] = {}
        for line in body[:-1]:
            if name := re.match(r'("[^"]*"|[\w.$]+):', line):
                lines = blocks[name[1]] = []
            elif line:
                lines.append(line)
        closure_of = re.search(r'i32 %"?([^",]+\.s\d+\.[^",]+)', heading)
        found = label_blocks(blocks, closure_of[1] if closure_of else "")
        scope = 900003 + len(scopes)
        scopes.append(
            f'!{scope} = distinct !DISubprogram(name: "f", file: !900002, unit: !900000,'
            " type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition)"
        )
        text = [f"{heading[:-1]}!dbg !{scope} {{"]
        for block, lines in blocks.items():
            func, loop = found.get(block, ("", ""))
            marked = []
            for line in reversed(lines):
                if ".fused." in loop and (tag := re.match(r"  store .*!tbaa !(\d+)", line)):
                    func = func_tagged(tag[1], module)  # `compute_with` leaves no other trace
                if labels[-1] != (func, loop):
                    labels.append((func, loop))
                mark = f", !dbg !DILocation(line: {len(labels)}, scope: !{scope})"
                marked.append(line + mark * (not line.endswith("[") and line[2] != " "))
            text += [f"{block}:", *reversed(marked)]
        return "\n".join([*text, "}"])

    module = re.sub(r"(?ms)^define \w+ @halide_pipeline.*?^}", with_lines, module)
    data = "\n".join([module, METADATA, *scopes]).encode()
    cpu, features = (
        re.findall(rf'"halide_{name}", !"(.*)"', module)[0] for name in ("mcpu_target", "mattrs")
    )
    machine = "-relocation-model=pic", f"-mcpu={cpu}", f"-mattr={features}"
    for tool, flags in (("opt", OPT), ("llc", LLC)):
        command = [str(tools / tool), *flags.split(), *machine]
        data = subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout
    return data, [("", ""), *labels]


def times_run(executable: HalideExecutable) -> tuple[np.ndarray, list[np.ndarray]]:
    """For each instruction, from the simulator; and the memory of the outputs that it left."""
    assert executable.code
    loaded = executable.for_simulation(2)
    simulation = CallSimulation(load_machine("zen3"), loaded)
    outcome = simulation.run(warm=False, events=1)
    code, times = (
        executable.code.loaded_at(loaded.addresses),
        np.zeros(len(executable.code.instructions)),
    )
    for block, runs in zip(simulation.tracer.blocks, outcome.blocks["runs"], strict=False):
        found = code.index_at(np.array([each.instruction.ip for each in block.instructions]))
        times[found[found >= 0]] += runs
    return times, loaded.sandbox.copies[-len(executable.call.outputs) :]


def basic_blocks(function: list[Lined]) -> list[list[Lined]]:
    """One with no line at all, as of code hoisted from a loop, joins the one that it runs into."""
    jumps = [one for one, _ in function if one.flow in JUMPS]
    starts = {address for one in jumps for address in (one.target, one.ip + one.size)}
    blocks: list[list[Lined]] = [[]]
    for one, line in function:
        if one.ip in starts and blocks[-1]:
            runs_on = blocks[-1][-1][0].flow == Flow.NEXT
            blocks += [[]] * (not runs_on or any(line for _, line in blocks[-1]))
        blocks[-1].append((one, line))
    return blocks


def registers(one: Decoded, *accesses: int) -> set[int]:
    used = InstructionInfoFactory().info(one._one).used_registers()  # the reference is for x86
    found = {RegisterExt.full_register(each.register) for each in used if each.access in accesses}
    return found - {Register.RSP}


def funcs_by_use(block: list[Lined], labels: list[Label]) -> list[str]:
    """A reload serves the instruction that reads it, and a spill the one that made its value."""
    funcs = [labels[line][0] for _, line in block]
    if len(distinct := set(funcs) - {""}) == 1:
        return [*distinct] * len(block)
    reads = [registers(one, OpAccess.READ, OpAccess.READ_WRITE) for one, _ in block]
    writes = [registers(one, OpAccess.WRITE, OpAccess.READ_WRITE) for one, _ in block]
    for n in reversed(range(len(block))):
        users = (funcs[k] for k in range(n + 1, len(block)) if writes[n] & reads[k])
        funcs[n] = funcs[n] or next(users, "")
    for n in range(len(block)):
        makers = (funcs[k] for k in reversed(range(n)) if reads[n] & writes[k])
        funcs[n] = funcs[n] or next(makers, "")
    return funcs


def expected_in(function: list[Lined], labels: list[Label]) -> Iterator[tuple[Decoded, Label, str]]:
    """Each instruction with its own label, and with the Func that it serves."""
    for block in basic_blocks(function):
        for (one, line), served in zip(block, funcs_by_use(block, labels), strict=True):
            yield one, labels[line], served


def score(executable: HalideExecutable, times: np.ndarray, tools: Path) -> Counter[str]:
    compiled, analysis = executable.compiled, executable.analysis
    assert compiled.listings and executable.code
    object_code, labels = reference(compiled.listings.llvm_output, tools)
    expected = {name: expected_in(each, labels) for name, each in debug_lines(object_code).items()}
    owners = executable.code.owners([func.name for func in executable.funcs], "")
    totals: Counter[str] = Counter()
    for one, owner, number in zip(executable.code.instructions, owners, times, strict=True):
        twin, (func, loop), served = next(expected[one.function])
        if (twin.form, twin.size) != (one.decoded.form, one.decoded.size):
            raise SystemExit(f"The reference differs from Halide's object in {one.function}.")
        totals["all"] += number
        if served:
            totals["scored"] += number
            totals["func"] += number * (owner.func == analysis.sites.func(served))
        if func:
            node = analysis.origins[one.offset].node.loop
            totals["lined"] += number
            totals["loop"] += number * ((node.loop_name if node else "") == loop)
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scripts", nargs="*", type=Path, help="in place of the ten workloads")
    parser.add_argument("--llvm", type=Path, required=True, help="the folder of opt and llc 21")
    options = parser.parse_args()
    print("| Pipeline | Instructions | With a line | Scored | Right Func | Right loop | Outputs |")
    print("|---" * 7 + "|")
    is_met = True
    for script in options.scripts or [EXAMPLES / f"{name}.py" for name in WORKLOADS]:
        capture = run_program(Program.from_here(script), Options(), timed=False)
        call = Replay(capture.calls[0]).call
        target = HalideTarget("", Options("halide", is_quick=True))
        executable = target.compile(call, threads=2)
        wanted = run_jit(recipe_of(call), call.arrays, call.values).outputs
        times, simulated = times_run(executable)
        executable.run()
        is_equal = all(
            jit.tobytes() == native.tobytes() == model.tobytes()
            for jit, native, model in zip(wanted, executable.outputs(), simulated, strict=True)
        )
        totals = score(executable, times, options.llvm)
        func, loop = totals["func"] / totals["all"], totals["loop"] / totals["lined"]
        is_met &= is_equal and func >= TARGET
        print(
            f"| {script.stem} | {totals['all']:,.0f} | {totals['lined'] / totals['all']:.1%}"
            f" | {totals['scored'] / totals['all']:.1%}"
            f" | {func:.2%} | {loop:.2%} | {'as the JIT' if is_equal else 'DIFFERENT'} |",
            flush=True,
        )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
