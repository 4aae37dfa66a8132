"""The set-up scripts, against stand-ins for the system's tools, and the README's example."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from lanescope.profiler import formats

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


def test_the_readme_example_runs(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text(examples[0])
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
    (recording,) = formats.load(tmp_path / "ramp.lanes")
    assert (recording.name, recording.runs) == ("ramp", 100)
