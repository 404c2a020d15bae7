"""How fast training is beside other work is for benchmarks/busy_machine.py to say."""

import itertools
import os
import sys

import pytest
import torch

from asrkit.machine import threads
from tests.helpers import run, wait_for


@pytest.fixture(autouse=True)
def _back_to_one_thread():
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("variable", "flag", "expected"),
    [("", None, 4), ("many", None, 4), ("1", None, 1), ("2,1", None, 2), ("1", 3, 3)],
)
def test_the_users_number_of_threads_is_obeyed(
    toy, tmp_path, monkeypatch, no_plots, variable, flag, expected
):
    monkeypatch.setattr(threads, "usable_cores", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    run(*toy.lm_train(tmp_path, threads=flag, max_updates=1))
    assert torch.get_num_threads() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how long threads waited")
def test_threads_outnumber_the_cores_only_while_the_machine_is_busy(monkeypatch):
    def running():
        return {*os.listdir("/proc/self/task")}  # no count: an earlier test's threads may yet end

    torch.set_num_threads(2)
    matrix = torch.randn(300, 300)
    alone, before = (matrix @ matrix).sum(), running()
    monkeypatch.setattr(threads, "_LOOK_SECONDS", 0.01)
    monkeypatch.setattr(threads, "seconds_without_a_core", itertools.count(1).__next__)
    with threads.yielding_when_busy():
        wait_for(lambda: len(running() - before) >= 2 + len(os.sched_getaffinity(0)), 20)
        assert (matrix @ matrix).sum() == alone
        monkeypatch.setattr(threads, "seconds_without_a_core", lambda: 1)
        wait_for(lambda: len(running() - before) <= 1, 20)
