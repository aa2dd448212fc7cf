"""Without a seed, forked workers draw different numbers."""

import multiprocessing
import random

import cirq
import numpy as np
import pytest

import tfq_ginv as tg

QUBIT = cirq.GridQubit(5, 3)
COIN = cirq.Circuit(cirq.Y(QUBIT) ** 0.5, cirq.measure(QUBIT, key="bit"))


def tosses(sampler):
    return sampler.run(COIN, repetitions=64).measurements["bit"].tolist()


def in_a_fork(draw):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    worker = context.Process(target=lambda: sender.send(draw()), daemon=True)
    worker.start()
    sender.close()
    assert receiver.poll(60)
    return receiver.recv()


def made_before_the_fork():
    sampler = tg.devices.virtual_sampler("rainbow")
    return lambda: tosses(sampler)


def sampled_element():
    group = tg.groups.Symmetric(20)
    return lambda: str(group.sample().operations)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("make", [made_before_the_fork, sampled_element])
def test_two_workers_differ(make):
    draw = make()
    draw()
    assert in_a_fork(draw) != in_a_fork(draw)


def test_the_seed_that_keras_sets_fixes_a_virtual_sampler():
    sampler, results = tg.devices.virtual_sampler("rainbow"), []
    for seed in 1, 1, 2:
        random.seed(seed)
        results.append(tosses(sampler))
    assert results[0] == results[1] != results[2]
    assert 0.2 < np.mean(results) < 0.8
