"""One connection to the agent on a host. Its methods wait, so the window calls them on a thread."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from ..base.errors import LanescopeError
from ..profiler.formats.codec import Malformed, NewerFormat
from ..profiler.formats.limits import FileTooLarge
from ..profiler.formats.units import format_bytes
from ..profiler.options import NO_HALIDE, Progress
from ..profiler.recording.machine import HOST_VARIABLE
from ..programs import Program
from ..worker.client import Stopped
from . import consent, installing, wire
from .files import Content, contents_of, digest_of, opened
from .mirror import Mirror
from .ssh import HostError, Ssh

_GREETING = "lanescope-build:"
_MOST_LINES_BEFORE = 10_000  # that a login script may print
_AFTER_A_LOSS = "Run it again to reconnect. Tuning goes on from the trials that it had made."


class Link:
    """`on_notice` and `on_loss` are called on a thread of its own, and `on_loss` only once."""

    def __init__(
        self,
        host: str,
        confirm: consent.Confirm,
        on_notice: Callable[[wire.Notice, bytes], object],
        on_loss: Callable[[LanescopeError], object],
        may_prompt: bool = False,
    ) -> None:
        self.host, self.root = host, ""
        self._confirm, self._may_prompt = confirm, may_prompt
        self._on_notice, self._on_loss = on_notice, on_loss
        self._ssh: Ssh | None = None
        self._answers: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._ended = threading.Event()

    def open(self, progress: Progress) -> None:
        """Raises `LanescopeError`."""
        ours = installing.own_build()
        progress(f"Connecting to {self.host}", None)
        if (theirs := self._greet(ours)) != ours:
            if not self._confirm(consent.install_question(self.host, theirs, ours)):
                has = f"has Lanescope {theirs}, not" if theirs else "does not have Lanescope"
                remedy = f"To install it there, run: lanescope doctor --host {self.host} --install"
                raise HostError(f"{self.host} {has} {ours}", remedy=remedy)
            progress(f"Installing on {self.host}", None)
            installing.install(
                self._start(installing.INSTALL),
                lambda line: progress(f"Installing on {self.host}: {line}", None),
            )
            if self._greet(ours) != ours:
                raise HostError(f"the installation on {self.host} was changed by someone else")
        assert self._ssh
        self._channel = wire.Channel(self._ssh.output, self._ssh.input)
        for work in (self._listen, self._beat, self._watch):
            threading.Thread(target=work, name=f"host{work.__name__}", daemon=True).start()
        passed_on = ("HL_", NO_HALIDE, "LANESCOPE_DEBUG", "NO_COLOR", "TERM")
        variables = {k: value for k, value in os.environ.items() if k.startswith(passed_on)}
        start = wire.Start(consent.client_name(), variables | {HOST_VARIABLE: self.host})
        self.root = self._ask(start, wire.Started).root

    def send_files(
        self, program: Program, files: Sequence[Path], mirror: Mirror, progress: Progress
    ) -> None:
        """Only those that the host lacks. `progress` may raise an error to stop it."""
        if not consent.may_send(self.host, files, self._confirm):
            raise Stopped(f"nothing was sent to {self.host}")
        contents = contents_of(files, program, mirror)
        digests = {name: digest_of(content) for name, content in contents.items()}
        answer = self._ask(wire.Offer(mirror.path(program.path), digests), wire.Wanted)
        wanted = {name: contents[name] for name in answer.paths if name in contents}
        total, done = sum(map(_size_of, wanted.values())), 0
        for name, content in wanted.items():
            is_executable = isinstance(content, Path) and bool(content.stat().st_mode & 0o100)
            with opened(content) as file:
                is_first, is_last = True, False
                while not is_last:
                    progress(f"Sending {format_bytes(total)} to {self.host}", done / (total or 1))
                    data = file.read(wire.CHUNK)
                    is_last, done = len(data) < wire.CHUNK, done + len(data)
                    part = wire.FilePart(name, is_first, is_last, is_executable)
                    self.send(pickle.dumps(part), data)
                    is_first = False

    def send(self, message: bytes, payload: bytes = b"") -> None:
        with contextlib.suppress(OSError, ValueError):  # the listener reports the loss
            self._channel.send(message, payload)

    def close(self) -> None:
        """From any thread. The agent then ends all that it started."""
        self._ended.set()
        if self._ssh:
            self._ssh.kill()

    def _start(self, script: str) -> Ssh:
        self._ssh = Ssh(self.host, script, self._may_prompt)
        if self._ended.is_set():
            self._ssh.kill()
        return self._ssh

    def _greet(self, ours: str) -> str:
        """The host's build. If it is ours, the agent is starting."""
        ssh = self._start(
            f'd="{installing.FOLDER}"; b=$(test -x "$d/bin/python" && cat "$d/build" 2>/dev/null);'
            f' echo; echo {_GREETING}$b; test "$b" = {ours} &&'
            f' exec "$d/bin/python" -P -m {__package__}.agent'
        )
        for _ in range(_MOST_LINES_BEFORE):
            line = ssh.output.readline(4096).decode(errors="replace")
            if not line or line.startswith(_GREETING):
                break
        theirs = line.removeprefix(_GREETING).strip()
        if theirs != ours:
            error = ssh.failure(f"cannot reach {self.host}", f"Check that `ssh {self.host}` works.")
            ssh.input.close()
            ssh.output.close()
            if not line.startswith(_GREETING):
                raise error
        return theirs[:40]

    def _ask(self, message: object, kind: type[wire.Answer]) -> wire.Answer:
        self.send(pickle.dumps(message))
        answer = self._answers.get()
        if isinstance(answer, kind):
            return answer
        if not isinstance(answer, LanescopeError):
            self.close()
            answer = HostError(f"{self.host} answered out of turn")
        self._answers.put(answer)  # for whoever asks next
        raise answer

    def _listen(self) -> None:
        assert self._ssh
        error: LanescopeError | None = None
        try:
            while error is None:
                header, payload = self._channel.receive()
                match notice := wire.decode_notice(header):
                    case wire.Started() | wire.Wanted():
                        self._answers.put(notice)
                    case wire.Failed(None):
                        error = HostError(f"{self.host}: {notice.cause}", remedy=notice.remedy)
                    case _:
                        self._on_notice(notice, payload)
        except (EOFError, OSError):
            error = self._ssh.failure(f"the connection to {self.host} was lost", _AFTER_A_LOSS)
        except (Malformed, FileTooLarge, NewerFormat, MemoryError) as problem:
            error = HostError(f"{self.host} sent what cannot be used: {problem}")
        self.close()
        self._ssh.wait()
        with contextlib.suppress(OSError), self._ssh.output, self._ssh.input:
            pass
        self._answers.put(error)
        self._on_loss(error)

    def _beat(self) -> None:
        while not self._ended.wait(wire.BEAT_SECONDS):
            self.send(pickle.dumps(None))

    def _watch(self) -> None:
        """Apart from `_beat`, which a dead line can block."""
        while not self._ended.wait(wire.BEAT_SECONDS):
            if self._channel.is_silent:
                self.close()


def _size_of(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size
