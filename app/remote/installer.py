"""Runs on a host that has only Python, so it imports nothing of ours."""

import base64
import io
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path


def install(folder: Path, build: str, package: str, needed: list[str], optional: list[str]) -> None:
    """The file `build` is written last, and marks the folder as whole."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "build").unlink(missing_ok=True)
    python = folder / "bin/python"
    pip = [str(python), "-m", "pip", "--disable-pip-version-check"]
    if not python.exists() or subprocess.run([*pip, "--version"], capture_output=True).returncode:
        print("Making a Python environment", flush=True)
        try:
            venv.create(folder, system_site_packages=True, clear=True, symlinks=True, with_pip=True)
        except (subprocess.CalledProcessError, SystemExit):
            sys.exit("its Python cannot make an environment: install the package python3-venv")
    pip += ["install", "--progress-bar=off", "--only-binary=:all:"]
    if subprocess.run([*pip, *needed]).returncode:
        sys.exit(1)
    for each in optional:
        subprocess.run([*pip, each], stderr=subprocess.DEVNULL)
    target = next(folder.glob("lib/python*/site-packages")) / "lanescope"
    shutil.rmtree(target, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(base64.b85decode(package))).extractall(target)
    print("Compiling Lanescope", flush=True)
    subprocess.run([python, "-m", "compileall", "-qq", "-j0", target])
    (folder / "build").write_text(build)
