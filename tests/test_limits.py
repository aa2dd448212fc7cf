"""The guards on size, and what they take a container to allow."""

import os
import re
import runpy
from pathlib import Path

import cirq
import joblib
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfq_ginv as tg
from tfq_ginv import limits

MIB = 2**20
V1 = {"memory.limit_in_bytes": 300 * MIB, "memory.usage_in_bytes": 250 * MIB}
V2 = {"memory.max": 300 * MIB, "memory.current": 250 * MIB}
V1["memory.stat"] = f"inactive_file 1\ntotal_inactive_file {50 * MIB}"
V2["memory.stat"] = f"anon 7\ninactive_file {50 * MIB}"
# The process's groups, and the files of each folder that it sees.
CONTAINERS = {
    "version 2": ("0::/", {"": V2}),
    "version 1, with its own group as the root": ("5:cpu:/a\n4:memory:/docker/a", {"memory": V1}),
    "both versions": ("4:hugetlb,memory:/a\n0::/a", {"memory/a": V1}),
    "a batch job that limits a parent": (
        "0::/job/step",
        {"job": V2, "job/step": {"memory.max": "max", "memory.current": 1}},
    ),
}


@pytest.mark.parametrize(("groups", "folders"), CONTAINERS.values(), ids=CONTAINERS)
def test_the_memory_guard_keeps_to_a_container(groups, folders, tmp_path, monkeypatch):
    files = {"proc/self/cgroup": groups}
    for folder, contents in folders.items():
        files |= {f"sys/fs/cgroup/{folder}/{name}": text for name, text in contents.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    assert limits.free_memory() == 100 * MIB
    with pytest.raises(MemoryError, match=r"0\.0977 GiB are free"):
        tg.engine.Program(cirq.Circuit(cirq.H.on_each(cirq.LineQubit.range(24)))).run()


def test_a_system_without_control_groups_has_the_host_s_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    assert limits.free_memory() > 100 * MIB


@pytest.mark.parametrize(("setting", "threads"), [("", 7), ("3", 3)])
def test_threads_keep_to_the_quota_unless_they_are_set(setting, threads, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 7)
    monkeypatch.setenv("NUMBA_NUM_THREADS", setting)
    assert runpy.run_path(limits.__file__)["THREADS"] == threads


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="uses Linux's affinity")
def test_threads_keep_to_the_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0})
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert runpy.run_path(limits.__file__)["THREADS"] == 1


def test_the_oldest_threadpoolctl_allowed_knows_the_blas_of_numpy_2():
    project = (Path(__file__).parents[1] / "pyproject.toml").read_text()
    major, minor = re.search(r'"threadpoolctl>=(\d+)\.(\d+)', project).groups()
    assert (int(major), int(minor)) >= (3, 5)


@pytest.mark.parametrize("caught", [ValueError, MemoryError])
def test_every_limit_raises_one_error(caught):
    limits.require_at_most(5, 5, "things")
    with pytest.raises(caught, match=r"things is too large: 1\.00e\+400, and the limit is 5\. No"):
        limits.require_at_most(10**400, 5, "things", "No.")
    with pytest.raises(caught, match="GiB of memory"):
        limits.require_memory(10**400, "This")


@given(st.integers(0, 50), st.integers(0, 20), st.integers(0, 100))
def test_chunks_cover_the_batch_within_the_budget(rows, size, budget):
    parts = [range(rows)[chunk] for chunk in limits.chunks(rows, size, budget=budget)]
    assert [row for part in parts for row in part] == list(range(rows))
    assert all(len(part) == 1 or 0 <= len(part) * size <= budget for part in parts)
