import pytest

from nbcompiler.tasks import cores
from nbcompiler.tasks.threads import thread_count

VERSION_1 = "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n"


def old_files(allowed):
    return {"cpu,cpuacct/cpu.cfs_quota_us": allowed, "cpu,cpuacct/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "want"),
    [
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        ("0::/\n", {"cpu.max": "max 100000"}, None),
        ("0::/\n", {"cpu.max": "50000 100000"}, 1),
        ("0::/users/one\n", {"users/one/cpu.max": "800000 100000", "users/cpu.max": "350000 100000"}, 3),
        ("0::/users/one\n", {"users/two/cpu.max": "100000 100000"}, None),
        (VERSION_1, old_files("400000"), 4),
        (VERSION_1, old_files("-1"), None),
        (None, {}, None),
    ],
)
def test_the_quota_is_the_least_of_a_control_group_and_its_parents(groups, files, want, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.quota(tmp_path) == want


@pytest.mark.parametrize(
    ("numba", "openmp", "want"),
    [("", "", 8), ("", "1", 1), ("", "4,2", 4), ("", "64", 8), ("", "0", 8), ("", "many", 8), ("3", "1", 3)],
)
def test_the_environment_sets_the_count_of_threads(numba, openmp, want, monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 8)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert thread_count() == want
