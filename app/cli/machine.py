"""`lanescope machine`: the machine files of the `sim` target."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ..base import system
from ..base.files import check_writable, write_atomically
from ..programs import Program
from ._host import Host, run_on_host
from ._progress import progress_bar


def command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="host, a machine's name, or a .toml file.")] = "host",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it here, to edit.")
    ] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Measure this machine again.")
    ] = False,
    list_all: Annotated[bool, typer.Option("--list", help="List the known machines.")] = False,
    host: Host = None,
) -> None:
    """Print one of the simulator's machine files, or calibrate this machine."""
    if out:
        check_writable(out)
    if host:
        run_on_host(
            context, Program.from_here(name) if name.endswith(".toml") else None, outputs=[out]
        )
    system.require_simulator()
    from ..engine.machines.files import known_machines
    from ..engine.sim.x86.calibration.host import HOST, host_path, load_machine, recalibrate
    from ..engine.sim.x86.model.machine import KIND

    if list_all:
        paths = {HOST: host_path(), **known_machines(KIND)}
        for known, path in paths.items():
            typer.echo(f"{known:{max(map(len, paths))}}  {path}")
        return
    if calibrate and name != HOST:
        raise typer.BadParameter("only the host can be calibrated", param_hint="--calibrate")
    with progress_bar("Calibrating") as advance:

        def progress(activity: str, done: float | None) -> None:
            advance(done or 0)

        machine = recalibrate(progress) if calibrate else load_machine(name, progress)
    if out:
        write_atomically(out, machine.to_text())
    else:
        typer.echo(machine.to_text(), nl=False)
