"""Finds the loops that each Func is computed and stored at, and refuses illegal ones."""

from __future__ import annotations

from collections.abc import Sequence

from ....base.errors import HalideError
from ....base.source import Span
from ...ir.pipeline import OUTERMOST, Level, LoopKind
from ..model.funcs import LoopSlot, StoredFunc, StoredStage

Path = tuple[LoopSlot, ...]  # loops, outermost first
IN_ORDER = (LoopKind.SERIAL, LoopKind.UNROLLED)


def place_funcs(funcs: Sequence[StoredFunc]) -> None:
    """Fills in `Stage.loops`, `Func.places` and `Func.inside`."""
    _make_places(funcs)
    uses: dict[object, list[Path]] = {func: [] for func in funcs}
    contexts: dict[StoredFunc, set[Path]] = {}
    for func in reversed(funcs):
        paths = contexts[func] = _compute_paths(func, uses[func])
        func.places = {path[-1] for path in paths if path}
        func.inside = {place for path in paths for place in path}
        for stage in func.stages:
            for producer in stage.reads:
                if producer is not func and producer in uses:
                    uses[producer] += [path + tuple(stage.loops) for path in paths]
    for func in funcs:
        for stage in func.stages:
            for other, _ in stage.loops[0].owners:
                if (
                    contexts[func]
                    and contexts[other.func]
                    and contexts[func] != contexts[other.func]
                ):
                    raise HalideError(
                        f"`{func.name}` and `{other.func.name}` share loops, but are computed at"
                        " different levels",
                        _fusion_span(stage, other),
                        "Give both the same compute_at.",
                    )


def depth_of(level: Level, path: Sequence[LoopSlot]) -> int | None:
    """How many loops of the path lie around the level; None if it is not on the path."""
    if level.func is None:
        return 0
    for depth, place in enumerate(path, 1):
        for stage, loop in place.owners:
            is_stage = stage.func.source is level.func and level.stage in (None, stage.index)
            if is_stage and loop.name == level.var:
                return depth
    return None


def storage_depth(func: StoredFunc, path: Sequence[LoopSlot]) -> int:
    """How many loops of the path lie around the Func's storage: at least all that overlap."""
    level = func.source.store_at
    asked = depth_of(level, path) if level else None
    overlapping = [d for d, place in enumerate(path, 1) if place.loop.kind not in IN_ORDER]
    return len(path) if asked is None else max([asked, *overlapping])


def _compute_paths(func: StoredFunc, uses: list[Path]) -> set[Path]:
    if func.is_output:
        return {()}
    level = func.compute_at
    if level is None:
        return set(uses)
    depths = [depth_of(level, path) for path in uses]
    if None in depths:
        raise _illegal(func, "compute", level, uses)
    paths = {path[:depth] for path, depth in zip(uses, depths, strict=True)}
    # As in Halide, only a race around every use is refused. Around some, storage moves inwards.
    races = [_race(func, path) for path in paths]
    if all(races) and (race := next(iter(races), None)):
        raise race
    return paths


def _race(func: StoredFunc, path: Path) -> HalideError | None:
    for verb, level in (("store", func.source.store_at), ("hoist_storage", func.source.hoist_at)):
        if level is None:
            continue
        depth = depth_of(level, path)
        if depth is None:
            raise _illegal(func, verb, level, [path])
        for place in path[depth:]:
            if place.loop.kind not in IN_ORDER and (
                verb == "store" or place.loop.kind is LoopKind.PARALLEL
            ):
                return HalideError(
                    f"`{func.name}` is stored outside the {place.loop.kind.value} loop over"
                    f" `{place.loop.name}` but computed within it, which is a race",
                    level.span or func.source.span,
                    f"Store it at `{place.loop.name}` or further in.",
                )
        path = path[:depth]
    return None


def _illegal(func: StoredFunc, verb: str, level: Level, paths: list[Path]) -> HalideError:
    legal = [f"{func.name}.{verb}_root()"]
    directive = verb if verb == "hoist_storage" else f"{verb}_at"
    for place in paths[0]:
        for stage, loop in place.owners:
            candidate = Level(stage.func.source, loop.name)
            if loop.name != OUTERMOST and all(depth_of(candidate, path) for path in paths):
                legal.append(f"{func.name}.{directive}({stage.func.name}, {loop.name})")
    owner = level.func.name if level.func else ""
    around = "every use of it" if verb == "compute" else "where it is computed"
    return HalideError(
        f"`{func.name}.{directive}({owner}, {level.var})` is illegal:"
        f" no such loop lies around {around}",
        level.span or func.source.span,
        "Legal levels:\n" + "\n".join(f"  {line}" for line in legal),
    )


def _make_places(funcs: Sequence[StoredFunc]) -> None:
    by_source = {func.source: func for func in funcs}
    stages = [stage for func in funcs for stage in func.stages]
    for stage in stages:
        stage.loops = [LoopSlot([(stage, loop)]) for loop in reversed(stage.definition.loops)]
    for stage in stages:
        level = stage.definition.compute_with
        if level is None or level.func is None:
            continue
        partner = by_source.get(level.func)
        if partner is None or partner.follows_its_uses or stage.func.follows_its_uses:
            raise HalideError(
                f"`{stage.func.name}` cannot be computed with `{level.func.name}`, as one of them"
                " is inlined or unused",
                level.span,
                "Give both the same compute_at, or compute_root.",
            )
        _fuse(stage, partner.stages[level.stage or 0], level)


def _fuse(child: StoredStage, parent: StoredStage, level: Level) -> None:
    def refuse(reason: str) -> HalideError:
        names = f"`{child.func.name}` with `{parent.func.name}`"
        return HalideError(f"cannot compute {names}: {reason}", level.span)

    if depends(child.func, parent.func) or depends(parent.func, child.func):
        raise refuse("one depends on the other")
    depth = depth_of(Level(parent.func.source, level.var, parent.index), parent.loops)
    if depth is None or depth != depth_of(
        Level(child.func.source, level.var, child.index), child.loops
    ):
        raise refuse(f"their loops down to `{level.var}` do not match")
    for d in range(depth):
        kept, merged = parent.loops[d], child.loops[d]
        if kept.loop.kind is not merged.loop.kind:
            raise refuse(f"their loops over `{kept.loop.name}` are of different kinds")
        if kept is not merged:
            kept.owners += merged.owners
            for stage, _ in merged.owners:
                stage.loops[d] = kept


def depends(consumer: StoredFunc, producer: StoredFunc) -> bool:
    seen, stack = {consumer}, [consumer]
    while stack:
        for stage in stack.pop().stages:
            fresh = [
                read for read in stage.reads if isinstance(read, StoredFunc) and read not in seen
            ]
            seen.update(fresh)
            stack += fresh
    return producer in seen


def _fusion_span(*stages: StoredStage) -> Span | None:
    levels = [stage.definition.compute_with for stage in stages]
    return next((level.span for level in levels if level), None)
