"""Starts the user's own `ssh`, and explains its failures."""

from __future__ import annotations

import re
import signal
import subprocess
import threading
from collections import deque

from ..base.errors import LanescopeError

_HOST = re.compile(r"[^\s'\"`$;&|<>()\\-][^\s'\"`$;&|<>()\\]*")
# As scp does: this is no login, so what the user set up for one does not apply.
_OPTIONS = ("-T", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none")
_REMEDIES = {
    "IDENTIFICATION HAS CHANGED": (
        "its host key has changed",
        "Someone may be in between. Ask the host's administrator before you accept the new key.",
    ),
    "Host key verification failed": (
        "its host key is not known",
        "Run `ssh {}` once in a terminal, and check the fingerprint that it shows.",
    ),
    "Permission denied": (
        "it did not accept your key or password",
        "Make `ssh {}` work without a prompt, as with ssh-copy-id and ssh-agent.",
    ),
}


class HostError(LanescopeError):
    """A host cannot be reached or used."""


def check_host(host: str) -> str:
    if not (_HOST.fullmatch(host) and host.isprintable()):
        raise HostError(f"{host!r} is not a host", remedy="Write [USER@]HOST, as for ssh.")
    return host


class Ssh:
    """Runs a line of `sh` there. It ends when its input closes, as it does when we die."""

    def __init__(self, host: str, script: str, may_prompt: bool) -> None:
        assert not set(script) & set("'!\n\\"), "any login shell must be able to pass it on"
        self.host, self._complaints = check_host(host), deque[str](maxlen=30)
        command = ["ssh", *_OPTIONS, "--", host, f"sh -c '{script}'"]
        # To prompt, it stays in the terminal's group. Ctrl+C is then ours to pass on.
        former = signal.signal(signal.SIGINT, signal.SIG_IGN) if may_prompt else None
        try:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=not may_prompt
            )
        except OSError as error:
            remedy = "Install OpenSSH's client, and put it on the PATH."
            raise HostError(f"cannot start ssh: {error.strerror}", remedy=remedy) from None
        finally:
            if may_prompt:
                signal.signal(signal.SIGINT, former)
        assert self._process.stdin and self._process.stdout
        self.input, self.output = self._process.stdin, self._process.stdout
        self._listener = threading.Thread(target=self._listen, name="ssh-errors", daemon=True)
        self._listener.start()

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> int:
        """Once its output has ended."""
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self.kill()
        self._listener.join(0.5)  # a shared connection's master may keep the pipe open
        return self._process.wait()

    def failure(self, what: str, remedy: str = "") -> HostError:
        self.wait()
        said = "\n".join(self._complaints)
        for sign, (cause, advice) in _REMEDIES.items():
            if sign in said and self._process.returncode == 255:
                return HostError(f"{what}: {cause}", remedy=advice.format(self.host))
        last = "\n".join(list(self._complaints)[-4:])
        return HostError(f"{what}: {last}" if last else what, remedy=remedy)

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                if text := line.decode(errors="replace").strip():
                    self._complaints.append(text)
