import signal
import subprocess
import sys
import time

ENDLESS = """
import halide as hl
x, r = hl.Var(), hl.RDom([(0, 1 << 30), (0, 1 << 30)])
f = hl.Func()
f[x] = hl.u32(hl.print(x))
f[x] = f[x] * f[x] + hl.u32(r.x ^ r.y)
f.realize([1])
"""


def test_ctrl_c_ends_a_run_that_is_inside_generated_code(tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS)
    command = [sys.executable, "-u", "-m", "lanescope", "run", "endless.py"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        try:
            assert process.stdout.readline().strip() == "0"
            time.sleep(0.2)  # lets the print return to generated code
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
