from lanescope.cli import doctor, main
from lanescope.engine.runtime.opencl import drivers
from lanescope.libhalide import installation
from lanescope.profiler.formats.text_tables import Page


def test_it_tries_a_build_on_each_device(capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert "opencl:0" in printed
    assert "Trial build and run: ok" in printed
    assert "The host's clock" in printed


def test_it_says_how_to_mend_a_broken_or_missing_driver(tmp_path, monkeypatch, capsys):
    (tmp_path / "gone.icd").write_text("libgone-opencl.so.1\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert "gone.icd names a driver that cannot be loaded" in printed
    assert "apt-get install pocl-opencl-icd" in printed
    assert "The other targets work" in printed


def test_a_device_that_cannot_build_is_not_the_default(monkeypatch, capsys):
    ask = drivers._ask
    failure = "error: unknown target CPU 'znver5'", None
    monkeypatch.setattr(
        drivers, "_ask", lambda *asked: failure if asked[0] is drivers._try_device else ask(*asked)
    )
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert "Trial build FAILED: error: unknown target CPU" in printed
    assert "This PoCL is older than the CPU" in printed
    assert "the default" not in printed


def test_a_halide_of_another_version_is_not_called_installed(tmp_path, monkeypatch, capsys):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/HalideRuntime.h").write_text("#define HALIDE_VERSION_MAJOR 19\n")
    monkeypatch.setattr(installation, "install_dir", lambda: tmp_path)
    doctor._halide(Page())
    assert (
        f"works with Halide 21, and the one in {tmp_path} is Halide 19" in capsys.readouterr().out
    )


def test_it_runs_no_file_of_the_current_folder(tmp_path, monkeypatch, capsys):
    for name in ("random", "json", "pickle", "pyopencl"):
        (tmp_path / f"{name}.py").write_text("open('RAN', 'w')\n")
    monkeypatch.chdir(tmp_path)
    assert main(["doctor"]) == 0
    assert "Trial build and run: ok" in capsys.readouterr().out
    assert not (tmp_path / "RAN").exists()
