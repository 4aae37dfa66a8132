"""Random integer arithmetic in a thread's serial loop, where drivers' optimisers go wrong.

It is rich in negations and clamps. Much of it depends on the loop's counter alone, and so turns
constant if a driver unrolls the loop.
"""

import random

from tests.support.fuzz.model import RUN_MARK, SCHEDULE_MARK

THREADS, KERNELS = 8, 3
NARROW = {"i8": "int8", "u8": "uint8", "i16": "int16", "u16": "uint16"}


def arithmetic_case(seed):
    rng = random.Random(f"arithmetic {seed}")
    lines = ['x, y = hl.vars("x y")']
    lines += [
        f'in_{name} = buffer("{dtype}", [(0, 16), (0, 8)], {rng.randrange(100)})'
        for name, dtype in NARROW.items()
    ]
    schedule, outputs = [], []
    for number in range(KERNELS):
        name, steps, count = f"f{number}", rng.randint(4, 40), rng.randint(1, 6)
        is_reduction = rng.random() < 0.4
        writer = _Writer(rng, f"hl.Expr({f'r{number}.x' if is_reduction else 'y'})")
        values = [writer.value() for _ in range(count)]
        lines.append(f'{name} = hl.Func("{name}")')
        schedule.append(f"{name}.split(x, x, hl.Var('xi'), 4).reorder(y, hl.Var('xi'), x)")
        schedule.append(f"{name}.gpu_threads(hl.Var('xi')).gpu_blocks(x)")
        if is_reduction:
            starts = [f"hl.i32({rng.randint(-9, 9)})" for _ in values]
            olds = [f"hl.Expr({name}[x, y]{f'[{n}]' * (count > 1)})" for n in range(count)]
            lines.append(f"r{number} = hl.RDom([(0, {steps})])")
            if rng.random() < 0.3:
                lines.append(f"r{number}.where({writer.test()})")
            lines.append(f"{name}[x, y] = ({', '.join(starts)})")
            values = [writer.update(old, value) for old, value in zip(olds, values, strict=True)]
            schedule.append(f"{name}.update().gpu_threads(x).gpu_blocks(y)")
        lines.append(f"{name}[x, y] = ({', '.join(values)})")
        region = [(0, THREADS), (0, 1 if is_reduction else steps)]
        outputs.append(f"({name}, {', '.join([f'''buffer('int32', {region})'''] * count)})")
    run = f"realize([{', '.join(outputs)}])"
    return "\n".join([*lines, SCHEDULE_MARK, *schedule, RUN_MARK, run, ""])


class _Writer:
    """Its expressions are int32, and stay far from overflowing."""

    def __init__(self, rng, counter):
        self.rng, self.counter = rng, counter

    def value(self):
        return self.expression(self.rng.randint(2, 4), self.rng.choice([0, 0.3, 0.6]))

    def test(self):
        """A thread's own value against one that moves with the counter."""
        relation = self.rng.choice(["!=", "<", ">="])
        return f"{self.expression(self.rng.randint(1, 2), 1)} {relation} {self.expression(1, 0)}"

    def update(self, old, value):
        k = self.rng.randint(1, 9)
        forms = [f"{old} + {value}", f"{value} - {old}", f"hl.max({old} - {k}, {value})"]
        forms += [f"hl.min({k} - {old}, {value})", f"hl.clamp({old} - {value}, 0, {k * 9})"]
        return self.rng.choice(forms)

    def leaf(self, varying):
        rng = self.rng
        if rng.random() >= varying:
            step = f"({self.counter} + {rng.randint(0, 5)})"
            return rng.choice([self.counter, f"({step} // {rng.randint(2, 7)})", f"({step} % 5)"])
        row = f"hl.clamp({self.expression(1, 0)}, 0, 7)"
        load = f"hl.i32(in_{rng.choice(list(NARROW))}[x + {rng.randrange(8)}, {row}])"
        return rng.choice(["hl.Expr(x)", load, load])

    def expression(self, depth, varying):
        """`varying` is the chance that a leaf differs between threads."""
        if depth == 0:
            return self.leaf(varying)
        rng = self.rng
        a, b = (self.expression(rng.randrange(max(depth - 2, 0), depth), varying) for _ in range(2))
        k, low = rng.randint(1, 7), rng.choice([0, 0, -3, 1])
        narrow, extreme = f"hl.{rng.choice(list(NARROW))}", rng.choice(["hl.min", "hl.max"])
        wide = rng.choice(["hl.u32", "hl.i64", "hl.u64"])
        p, q, sign = f"{narrow}({a})", f"{narrow}({b})", rng.choice("+-")
        difference = rng.choice([f"{a} - {k}", f"{k} - {a}", f"{a} - {b}", f"-{a}", f"{a} + {k}"])
        relation = rng.choice(["==", "!=", "<", ">="])
        clamp = rng.choice([f"hl.clamp({a}, 0, {k})", f"hl.max({extreme}({a}, {b}), 0)"])
        forms = [
            f"({difference})",
            f"({a} {rng.choice('+&|^')} {b})",
            f"({a} * {k - 4})",
            f"(({difference}) {rng.choice(['//', '%', '>>'])} {k})",
            f"{extreme}({difference}, {rng.choice([b, k])})",
            f"{extreme}({extreme}(-{a}, {b}), {self.leaf(varying)})",
            f"hl.clamp({difference}, {low}, {low + k})",
            f"hl.select({difference} < {k}, {difference}, {rng.choice([b, k])})",
            f"hl.i32({rng.choice([f'hl.abs({difference})', f'hl.absd({a}, {b})'])})",
            f"hl.i32({narrow}_sat({difference}))",
            f"hl.i32({rng.choice([extreme, 'hl.absd'])}({p} {sign} {q}, {narrow}({k}) - {p}))",
            f"hl.i32(({p} {rng.choice('+-*')} {q}) {rng.choice(['//', '>>', '%'])} {k})",
            f"hl.select({a} {rng.choice('<>')} {b}, {rng.choice([f'{a} - {b}', f'-{a}', a])}, 0)",
            f"hl.i32({narrow}({extreme}({extreme}({wide}({k}) - {wide}({a}), {wide}({b})), {k})))",
            f"(({difference}) {rng.choice(['//', '%'])} {b})",
            f"hl.select({clamp} {relation} {rng.choice([k, 0, a, b])}, {b}, {k})",
            f"(({difference}) >> ({b} % 9))",
            f"(({difference}) * ({b} % 5 - 2) + {self.leaf(varying)})",
            f"hl.i32(hl.f32(hl.i32({narrow}({difference}))) * 0.5)",
            f"hl.i32(hl.saturating_{rng.choice(['add', 'sub'])}({p}, {narrow}({difference})))",
        ]
        return rng.choice(forms)
