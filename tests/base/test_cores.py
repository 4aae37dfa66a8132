import pytest
from lanescope.base import cores
from lanescope.engine.runtime.pool import thread_count

V1 = "3:cpuset:/other\n2:cpu,cpuacct:/pod/job\n0::/\n", "cgroup cgroup rw,cpu,cpuacct"
V2 = "0::/pod/job\n", "cgroup2 cgroup2 rw"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("version", "root", "files", "expected"),
    [
        (V2, "/", {"pod/job/cpu.max": "400000 100000\n"}, 4),
        (V2, "/", {"pod/job/cpu.max": "max 100000\n", "pod/cpu.max": "250000 100000\n"}, 3),
        (V2, "/", {"pod/job/cpu.max": "20000 100000\n"}, 1),
        (V2, "/", {"pod/job/cpu.max": "9900000 100000\n"}, 64),
        (V2, "/", {"pod/job/cpu.max": "", "elsewhere/cpu.max": "100000 100000\n"}, 64),
        (V1, "/", v1("pod/job", "-1\n") | v1("pod", "600000\n"), 6),
        (V1, "/pod/job", v1(".", "200000\n"), 2),
        (V1, "/", v1("pod/job", "-1\n"), 64),
    ],
)
def test_threads_obey_the_cpu_quota(tmp_path, monkeypatch, version, root, files, expected):
    for name, text in files.items():
        (path := tmp_path / "c group" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (tmp_path / "cgroup").write_text(version[0])
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"30 20 0:26 {root} {tmp_path}/c\\040group rw shared:4 - {version[1]}\n"
    )
    monkeypatch.setattr(cores, "_PROC", tmp_path)
    monkeypatch.setattr(cores, "_cpu_quota", cores._cpu_quota.__wrapped__)
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.delenv("HL_NUM_THREADS", raising=False)
    assert thread_count() == expected
