"""Halide's own way to profile: the Profile target feature. One report is printed at exit."""

from __future__ import annotations

import atexit
import os
import sys
from functools import cache

from ..base.errors import LanescopeError
from .formats import print_report
from .options import Options
from .profile import Profile
from .session import Session


@cache
def process_session() -> Session:
    """Adds up every call that has the feature. Only the script's own calls are timed."""
    session = Session(Options(runs=1, images=False))
    atexit.register(_report, session, os.getpid())
    return session


def _report(session: Session, owner: int) -> None:
    if os.getpid() != owner:
        return

    profile = Profile()
    try:
        session.finish(profile)
    except LanescopeError as error:
        print(error, file=sys.stderr)
    if profile.recordings:
        print_report(profile.recordings, sys.stdout)
