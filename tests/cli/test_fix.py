import subprocess
import sys

from tests.support.findings import PRELUDE, use_avx2

SCALAR = PRELUDE + "image = data(32, 128)\nf[x, y] = hl.sqrt(image[x, y])\nf.realize([128, 32])\n"
FIX = "f.vectorize(x, 8, hl.TailStrategy.GuardWithIf)"


def fix(folder, *arguments):
    command = [sys.executable, "-m", "lanescope", "fix", "case.py", "--target", "sim:zen3"]
    command += ["--threads", "1", "--no-halide", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_it_writes_only_when_told_and_keeps_the_line_ends(tmp_path, monkeypatch):
    use_avx2(monkeypatch)
    script, original = tmp_path / "case.py", SCALAR.replace("\n", "\r\n").encode()
    script.write_bytes(original)
    shown = fix(tmp_path)
    assert shown.returncode == 0, shown.stderr
    assert "faster" in shown.stdout
    assert f"+{FIX}" in shown.stdout
    assert script.read_bytes() == original

    unknown = fix(tmp_path, "--finding", "gather", "--apply")
    assert unknown.returncode == 1
    assert "Choose from not-vectorized:13" in unknown.stderr

    assert fix(tmp_path, "--finding", "not-vectorized:13", "--apply").returncode == 0
    assert script.read_bytes() == original.replace(b"f.realize", f"{FIX}\r\nf.realize".encode())
