"""The set-up scripts, against stand-ins for the system's tools."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
INSTALLED = "ii here \nii renamedt64 other, renamed (= 2.0)\nrc removed \n"


@pytest.mark.parametrize(
    ("user", "packages", "status", "apt_gets", "advice"),
    [
        (1000, "here renamed", 0, "", ""),
        (0, "here removed g++", 0, "install -y --no-install-recommends removed g++\n", "needed"),
        (1000, "here g++", 1, "", "sudo apt-get install -y --no-install-recommends g++\n"),
    ],
)
def test_missing_packages_are_installed_or_the_command_is_printed(
    tmp_path, user, packages, status, apt_gets, advice
):
    log = tmp_path / "apt.log"
    log.touch()
    tools = {
        "id": f"echo {user}",
        "sudo": "exit 1",
        "dpkg-query": f"printf '{INSTALLED}'",
        "apt-get": f'echo "$@" >>"{log}"',
    }
    for name, body in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    done = subprocess.run(
        ["bash", "-euc", f"source scripts/setup.sh; install_packages {packages}"],
        cwd=ROOT,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status and advice in done.stderr
    assert log.read_text().endswith(apt_gets) and bool(log.read_text()) == bool(apt_gets)


@pytest.mark.parametrize(
    ("minors", "chosen"),
    [
        ({"python3": 12, "python3.13": 13}, "python3"),
        ({"python3": 10, "python3.11": 11}, "python3.11"),
        ({"python3": 14, "python3.13": 13}, "python3.13"),
        ({"python3": 14}, "python3"),
        ({"python3": 10}, ""),
    ],
)
def test_the_python_is_one_that_the_pinned_packages_suit(tmp_path, minors, chosen):
    for name, minor in minors.items():
        pretence = f'-S -c "import sys; sys.version_info = (3, {minor}); $2"'
        (tmp_path / name).write_text(f"#!/bin/sh\n'{sys.executable}' {pretence}\n")
        (tmp_path / name).chmod(0o755)
    script = f"source scripts/setup.sh; unset PYTHON; PATH='{tmp_path}'; find_python"
    done = subprocess.run(["bash", "-euc", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.strip() == chosen
    assert ("3.11 or later" in done.stderr) == (not chosen)
