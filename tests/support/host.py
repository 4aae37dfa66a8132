"""A real OpenSSH server on loopback, with throw-away keys, and an `ssh` that is set up for it."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy

UNPACKED = Path(sys.prefix) / "openssh"  # by scripts/test


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


class Host:
    """`ssh lab` reaches it. So would `ssh impostor` and `ssh stranger`, but for their host keys."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "the host's home"
        self.home.mkdir()
        self.worker = self.home / ".local/share/lanescope/worker"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._set_up_client(make_key(folder / "host_key"))
        self._server = self._start_server()

    @property
    def variables(self):
        return {"PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    def mirrored(self, path):
        """The host's copies of a local file."""
        return list(self.worker.parent.glob(f"projects/*{path}"))

    def connections(self):
        """The ids of the `ssh` processes that were started, in order."""
        return [int(each) for each in (self.folder / "connections").read_text().split()]

    def processes(self):
        """The ids of those that a login has started."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if f"HOME={self.home}\0".encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    def close(self):
        self._server.terminate()
        self._server.wait()

    def _set_up_client(self, host_key):
        folder = self.folder
        (folder / "authorized").write_text(make_key(folder / "user_key"))
        (folder / "known_hosts").write_text(f"lab {host_key}impostor {make_key(folder / 'other')}")
        (folder / "ssh_config").write_text(f"""
            Host lab
                HostKeyAlias lab
            Host impostor
                HostKeyAlias impostor
            Host *
                HostName 127.0.0.1
                Port {self._port}
                User tester
                IdentityFile "{folder}/user_key"
                IdentitiesOnly yes
                IdentityAgent none
                UserKnownHostsFile "{folder}/known_hosts"
                GlobalKnownHostsFile /dev/null
                BatchMode yes
        """)
        (folder / "bin").mkdir()
        command = shlex.join([shutil.which("ssh"), "-F", str(folder / "ssh_config")])
        log = shlex.quote(str(folder / "connections"))
        (folder / "bin/ssh").write_text(f'#!/bin/sh\necho $$ >>{log}\nexec {command} "$@"\n')
        (folder / "bin/ssh").chmod(0o755)

    def _start_server(self):
        folder, user = self.folder, f"{os.getuid()}:{os.getgid()}"
        users = f"tester:x:{user}::{self.home}:/bin/sh\nsshd:x:65534:65534::/:/bin/false\n"
        (folder / "passwd").write_text(users)
        (folder / "group").write_text(f"tester:x:{os.getgid()}:\n")
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # as root, it needs this empty folder
        # The host's pip finds our libraries in place, so that no test needs a network.
        variables = {
            "PYTHONPATH": Path(numpy.__file__).parents[1],
            "PIP_NO_INDEX": 1,
            "PATH": f"{sys.base_prefix}/bin:/usr/bin:/bin",
            "LANESCOPE_CACHE_DIR": os.environ.get("LANESCOPE_CACHE_DIR", folder / "cache"),
        }
        parts = {"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"}  # of OpenSSH 10
        programs = {key: UNPACKED / "usr/lib/openssh" / name for key, name in parts.items()}
        (folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{self._port}
            HostKey "{folder}/host_key"
            AuthorizedKeysFile "{folder}/authorized"
            PidFile none
            StrictModes no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            SetEnv {" ".join(f'"{name}={value}"' for name, value in variables.items())}
            {chr(10).join(f'{key} "{path}"' for key, path in programs.items() if path.exists())}
        """)
        environment = {
            "LD_PRELOAD": str(next(UNPACKED.glob("usr/lib/*/libnss_wrapper.so"))),
            "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(folder / "group"),
        }
        log = folder / "sshd.log"
        log.touch()
        command = [UNPACKED / "usr/sbin/sshd", "-D", "-E", log, "-f", folder / "sshd_config"]
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)
        while "Server listening" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        return server
