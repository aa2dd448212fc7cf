import threading
import time

import pytest

from tfq_ginv.engine.cpu.threads import in_threads


def test_each_part_runs_once_even_with_more_parts_than_threads_or_from_within_a_part():
    done = []
    in_threads(lambda outer: in_threads(lambda inner: done.append((outer, inner)), 3), 5)
    assert sorted(done) == [(outer, inner) for outer in range(5) for inner in range(3)]


@pytest.mark.parametrize(("failing", "error"), [(0, KeyboardInterrupt), (1, ValueError)])
def test_an_error_arrives_only_when_the_other_thread_has_ended(failing, error):
    both, ended = threading.Barrier(2, timeout=30), []

    def task(number):
        both.wait()
        if number == failing:
            raise error
        time.sleep(0.05)
        ended.append(number)

    with pytest.raises(error):
        in_threads(task, 2)
    assert ended == [1 - failing]
