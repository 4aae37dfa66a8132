"""Choosing a device, and what is said when one is missing or fails."""

import os
import subprocess
import sys
from types import SimpleNamespace

import lanescope.halide as hl
import pytest
from lanescope.engine.codegen.opencl import operations
from lanescope.engine.runtime.opencl import devices
from lanescope.engine.runtime.opencl.devices import Device, DeviceError, choose_device

from tests.support.opencl import on_device, text_at

x, y, xi = hl.vars("x y xi")


def platform(name, *kinds):
    made = SimpleNamespace(name=name, version="OpenCL 3.0")
    handles = [
        SimpleNamespace(
            name=f"{name} {kind}",
            platform=made,
            driver_version="1",
            type=getattr(devices.cl.device_type, kind),
            extensions="",
            max_compute_units=8,
        )
        for kind in kinds
    ]
    made.get_devices = lambda: handles
    return made


def test_a_working_gpu_is_preferred_and_a_driver_counts_once(monkeypatch):
    listed = [platform("Soft", "CPU"), platform("Broken", "GPU"), platform("Good", "GPU")]
    monkeypatch.setattr(devices.cl, "get_platforms", lambda: [*listed, listed[0]])
    monkeypatch.setattr(devices, "all_devices", devices.all_devices.__wrapped__)
    fault = property(lambda device: "unknown target CPU" if "Broken" in device.name else None)
    monkeypatch.setattr(Device, "fault", fault)
    assert [device.name for device in devices.all_devices()] == [
        "Broken GPU",
        "Good GPU",
        "Soft CPU",
    ]
    assert [choose_device(wanted).name for wanted in ("", "cpu", "2", "goo")] == [
        "Good GPU", "Soft CPU", "Soft CPU", "Good GPU"
    ]  # fmt: skip
    with pytest.raises(DeviceError, match="cannot run a trial kernel: unknown target CPU"):
        choose_device("broken")
    with pytest.raises(DeviceError, match=r"(?s)no OpenCL device fits 'fpga'.*1: Good GPU"):
        choose_device("fpga")


def test_a_discrete_gpu_beats_an_integrated_one_with_more_compute_units(monkeypatch):
    listed = []
    for name, vendor, units, is_integrated in [
        ("Iris Xe", 0x8086, 96, True),
        ("Arc A380", 0x8086, 128, False),
        ("GeForce", 0x10DE, 36, False),
        ("Radeon 8060S", 0x1002, 40, True),
    ]:
        listed.append(platform(name, "GPU"))
        facts = {"vendor_id": vendor, "max_compute_units": units, "max_clock_frequency": 1500}
        vars(listed[-1].get_devices()[0]).update(facts, host_unified_memory=is_integrated)
    monkeypatch.setattr(devices.cl, "get_platforms", lambda: listed)
    ranked = [device.platform for device in devices.all_devices.__wrapped__()]
    assert ranked == ["GeForce", "Arc A380", "Radeon 8060S", "Iris Xe"]


def test_a_build_failure_gives_the_drivers_words_and_the_scripts_line(monkeypatch):
    monkeypatch.setitem(operations._FUNCTIONS, "tanh", "$no such function")
    f = hl.Func("f")
    f[x] = hl.tanh(hl.f32(x))
    with pytest.raises(DeviceError, match=r"(?s)could not build the kernels of f.*error") as error:
        on_device(f.gpu_tile(x, xi, 4), [8])
    assert "hl.tanh" in text_at(error.value.span)


def test_exhausted_memory_names_the_largest_buffer():
    count = choose_device().handle.global_mem_size // 2**30 + 2
    stages = [hl.Func(f"wide{n}") for n in range(count)]
    for number, stage in enumerate(stages):
        stage[x, y] = x + y + number
        stage.compute_root().gpu_tile(x, xi, 64)
    corner = hl.Func("corner")
    corner[x] = sum(stage[x, 0] + stage[x + 2**14, 2**14] for stage in stages)
    with pytest.raises(DeviceError, match=r"no memory left for .*wide\d+ \(1,0\d\d MiB\)") as error:
        on_device(corner.gpu_tile(x, xi, 4), [4])
    assert "compute_root" in text_at(error.value.span)


def test_a_script_for_cuda_runs_with_a_note(capsys):
    f = hl.Func("f")
    f[x] = x + 1
    f.gpu_tile(x, xi, 4, hl.TailStrategy.Auto, hl.DeviceAPI.CUDA)
    assert f.realize([8], hl.get_host_target().with_feature(hl.TargetFeature.CUDA))[7] == 8
    assert "asks for CUDA; it runs through OpenCL" in capsys.readouterr().err


def test_with_no_device_the_cpu_still_works(tmp_path):
    script = tmp_path / "ramp.py"
    script.write_text(
        "import halide as hl\nx = hl.Var()\nf = hl.Func()\nf[x] = x\nf.realize([8])\n"
    )
    hidden = {key: value for key, value in os.environ.items() if key != "OCL_ICD_FILENAMES"}
    hidden["OCL_ICD_VENDORS"] = str(tmp_path)
    command = [sys.executable, "-m", "lanescope", "run", str(script), "--runs", "1", "--target"]
    on_gpu, on_cpu = (
        subprocess.run([*command, target], env=hidden, capture_output=True, text=True)
        for target in ("opencl", "cpu")
    )
    assert (on_gpu.returncode, on_cpu.returncode) == (1, 0)
    assert "ramp.py:5: no OpenCL device was found\nRun `lanescope doctor`" in on_gpu.stderr
