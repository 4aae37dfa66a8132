"""Which element of an array each Func is, as in `pyramid[level](x, y)`.

The shim gives the address of the Func at each such use. A use whose subscript is a number tells
where the array starts, and so the subscripts of all the others.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .locator import Locator, TokenPlace
from .messages import FuncDump
from .spans import postfix_at

_GROWING = ("push_back", "emplace_back", "insert", "erase")  # these move a vector's elements
_MOST_ELEMENTS = 256


class _Use(NamedTuple):
    func: str
    address: int  # in units of a Func's size
    remainder: int
    subscript: int | None


def element_names(funcs: Sequence[FuncDump], func_bytes: int, locator: Locator) -> dict[str, str]:
    """Such as `pyramid[2]`, by Halide's name, for each Func that has one element to itself."""
    uses: defaultdict[str, list[_Use]] = defaultdict(list)
    for func in funcs:
        for site, address in func.holders:
            if (place := locator.place(site)) and (found := _subscripted(place)):
                uses[found[0]].append(_Use(func.name, *divmod(address, func_bytes), found[1]))
    held: dict[tuple[str, str], None] = {}
    for array in filter(lambda array: _is_fixed(array, locator), uses):
        starts = {
            (use.address - use.subscript, use.remainder)
            for use in uses[array]
            if use.subscript is not None
        }
        for start, remainder in starts if len(starts) == 1 else ():
            for use in uses[array]:
                if use.remainder == remainder and 0 <= use.address - start < _MOST_ELEMENTS:
                    held[use.func, f"{array}[{use.address - start}]"] = None
    counts = Counter(element for _, element in held)
    return {func: element for func, element in reversed(held) if counts[element] == 1}


def _subscripted(place: TokenPlace) -> tuple[str, int | None] | None:
    """The array in `levels[i](x, y)` or `levels[2].parallel(y)`, and a subscript that is known."""
    code, (first, last) = place.code, postfix_at(*place)
    first += 2 * (code[first] == "this")
    if code[last] == "]" or not (code.is_name(first) and code[first + 1] == "["):
        return None
    closer = code.partner.get(first + 1, first)
    is_called = code.partner.get(closer + 1) == last
    is_scheduled = code[closer + 1] == "." and code.partner.get(closer + 3) == last
    if not (is_called or is_scheduled):
        return None
    is_number = closer == first + 3 and code[first + 2].isdecimal()
    return code[first], int(code[first + 2]) if is_number else None


def _is_fixed(array: str, locator: Locator) -> bool:
    """Whether it is declared as an array of Funcs, whose elements stay where they are."""
    declared = (each.declaration for each in locator.declared())
    is_array = any(d.identifier == array and d.is_array and d.type == "Func" for d in declared)
    return is_array and not any(
        code[index] == array and code[index + 2] in _GROWING
        for code in locator.codes()
        for index in range(len(code.tokens))
    )
