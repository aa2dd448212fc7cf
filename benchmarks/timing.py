"""The two clocks that every benchmark uses."""

import statistics
import time


def timed(function, *arguments, **options):
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def median_seconds(function, budget=1.0):
    """After a call to warm up, the median of at least two more that fill about `budget` seconds."""
    function()
    times, total = [], 0.0
    while len(times) < 2 or total < budget:
        times.append(timed(function)[1])
        total += times[-1]
    return statistics.median(times)
