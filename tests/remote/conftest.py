import subprocess
import sys

import pytest

from tests.support.host import UNPACKED, Host
from tests.ui.features.conftest import ide, start_ide  # noqa: F401


@pytest.fixture(scope="session")
def _installed_host(tmp_path_factory):
    if not (UNPACKED / "usr/sbin/sshd").exists():
        pytest.skip("scripts/test unpacks OpenSSH's server")
    host = Host(tmp_path_factory.mktemp("host"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", host.variables["PATH"])
        patch.setenv("XDG_STATE_HOME", str(host.folder / "state"))
        command = [sys.executable, "-m", "lanescope", "machine", "--list", "--host", "lab"]
        host.before_installing = subprocess.run(command, capture_output=True, text=True)
        command[3:5] = "doctor", "--install"
        host.installing = subprocess.run(command, capture_output=True, text=True)
    yield host
    host.close()


@pytest.fixture
def host(_installed_host, monkeypatch):
    assert _installed_host.installing.returncode == 0, _installed_host.installing.stderr
    monkeypatch.setenv("PATH", _installed_host.variables["PATH"])
    return _installed_host
