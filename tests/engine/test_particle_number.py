"""The methods for a conserved number and parity, against the state vector and closed forms."""

import itertools
import math

import cirq
import numpy as np
import pytest
import scipy.linalg
import sympy
from conserving_circuits import body, hopping_words, number_gates, start
from hypothesis import given, settings
from hypothesis import strategies as st
from random_circuits import FEATURES, WEIGHTS, random_readouts

from tfq_ginv import engine, gates
from tfq_ginv.engine import Program
from tfq_ginv.engine.methods import Parity, ParticleNumber, StateVector
from tfq_ginv.limits import TooLargeError
from tfq_ginv.states import Sector

QUBITS = cirq.LineQubit.range(7)
WAYS = range(len(number_gates(np.random.default_rng(0), QUBITS)))
W = sympy.Symbol("w")


def results(method, circuit, readout, seed, states=None, dtype=complex, **options):
    """The outputs and all gradients, with no other method to choose from."""
    rng = np.random.default_rng(seed)
    inputs = rng.uniform(-1, 1, len(WEIGHTS)), rng.uniform(-0.9, 0.9, (3, len(FEATURES)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine.methods, "METHODS", [method])
        symbols = {"weights": WEIGHTS, "features": FEATURES}
        program = Program(circuit, readout, qubits=QUBITS, **symbols, **options)
        outputs, kept = program.forward(*inputs, states, dtype)
        upstream = np.cos(np.arange(outputs.size)).reshape(outputs.shape)
        upstream = upstream * (1 + 0.5j if np.iscomplexobj(outputs) else 1)
        found = program.gradient(upstream, *inputs, states, dtype, kept if seed % 2 else None)
    return [outputs, found.weights, found.features, *([] if states is None else [found.states])]


def assert_agree(ours, theirs, tolerance=1e-10):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance * max(1, abs(other).max()))


def readouts_for(rng):
    words = ["XXXXXXI", "XYZXYXX", "ZZZZZIZ", "XZZYIII", "IXYIYXI", "YIIIIIY", "IZIZZII", "IIIIIII"]
    own = [cirq.DensePauliString(word).on(*rng.permutation(QUBITS)) for word in words]
    return [*random_readouts(rng, QUBITS), *map(cirq.PauliSum.wrap, own)]


def random_data(rng, ones):
    kind = Sector.of(len(QUBITS), ones)
    return kind(rng.normal(size=(3, kind.size, 2)) @ [1, 1j] / np.sqrt(kind.size))


@pytest.mark.parametrize("way", WAYS)
def test_each_gate_agrees_with_the_state_vector_on_data(way):
    rng = np.random.default_rng(way)
    circuit = cirq.Circuit(number_gates(rng, list(rng.permutation(QUBITS)))[way]())
    data, readouts = random_data(rng, 2 + way % 4), readouts_for(rng)
    ours = results(ParticleNumber, circuit, readouts, way, data)
    assert_agree(ours, results(StateVector, circuit, readouts, way, data))


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_agree_from_prepared_starts(seed):
    rng = np.random.default_rng(seed)
    circuit = cirq.Circuit(start(rng, QUBITS)[0], body(rng, QUBITS, 12))
    readouts = readouts_for(rng) if seed % 3 == 0 else None
    options = {"measured": [QUBITS[4], QUBITS[1], QUBITS[6]]} if seed % 3 == 1 else {}
    ours = results(ParticleNumber, circuit, readouts, seed, **options)
    assert_agree(ours, results(StateVector, circuit, readouts, seed, **options))


@pytest.mark.parametrize("ones", range(8))
def test_states_come_out_in_their_sector_with_their_phase(ones):
    rng = np.random.default_rng(ones)
    circuit, data = cirq.Circuit(body(rng, QUBITS, 10)), random_data(rng, ones)
    program = Program(circuit, qubits=QUBITS, weights=WEIGHTS, features=FEATURES)
    inputs, upstream = (rng.normal(size=3), rng.uniform(-1, 1, (3, 2))), random_data(rng, ones)
    final = data.like(program.run(*inputs, data))
    np.testing.assert_allclose(final.expanded(), program.run(*inputs, data.expanded()), atol=1e-11)
    ours = program.gradient(upstream.array, *inputs, data)
    theirs = program.gradient(upstream.expanded(), *inputs, data.expanded())
    assert_agree(ours.unchecked(), theirs.unchecked())
    assert_agree([ours.states], [data.pulled_back(theirs.states)])


def test_single_precision_stays_single():
    rng = np.random.default_rng(5)
    circuit = cirq.Circuit(cirq.X.on_each(QUBITS[:3]), body(rng, QUBITS, 25))
    readouts = readouts_for(rng)
    ours = results(ParticleNumber, circuit, readouts, 1, dtype=np.complex64)
    assert ours[0].dtype == np.float32
    assert_agree(ours, results(StateVector, circuit, readouts, 1), tolerance=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_parity_agrees_with_the_state_vector(seed):
    rng = np.random.default_rng(seed)
    bell = [cirq.H(QUBITS[0]), cirq.CNOT(QUBITS[0], QUBITS[3])] if seed % 2 else []
    circuit, readouts = cirq.Circuit(bell, body(rng, QUBITS, 14, parity=True)), readouts_for(rng)
    assert_agree(*(results(method, circuit, readouts, seed) for method in (Parity, StateVector)))


def test_parity_is_chosen_where_it_halves_the_work():
    qubits = cirq.LineQubit.range(20)
    pairs = [(qubits[j], qubits[(j + step) % 20]) for step in (1, 3, 7) for j in range(20)]
    layer = [(cirq.XX**W).on_each(pairs), (cirq.CZ**W).on_each(pairs)]
    cost = Program(cirq.Circuit([layer] * 3), cirq.Z(qubits[0]), weights=[W]).cost()
    assert cost[:2] == ("parity", 2**19)


def test_free_particles_on_a_hundred_sites():
    """Hops on a chain turn the occupied orbitals, and the density is the sum of theirs."""
    n, filled, rng = 100, [0, 37, 99], np.random.default_rng(0)
    qubits, bonds = cirq.LineQubit.range(n), [*range(0, n - 1, 2), *range(1, n - 1, 2)] * 2
    weights, values = sympy.symbols(f"w:{len(bonds)}"), rng.uniform(-1, 1, len(bonds))
    hops = [cirq.ISWAP(*qubits[j : j + 2]) ** w for j, w in zip(bonds, weights, strict=True)]
    circuit = cirq.Circuit((cirq.X(qubits[j]) for j in filled), hops)

    def closed_form(values):
        orbitals = np.eye(n, dtype=complex)[:, filled]
        for j, value in zip(bonds, np.pi / 2 * values, strict=True):
            turn = np.cos(value) * np.eye(2) + 1j * np.sin(value) * np.eye(2)[::-1]
            orbitals[j : j + 2] = turn @ orbitals[j : j + 2]
        return 1 - 2 * (abs(orbitals) ** 2).sum(axis=1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine.methods, "METHODS", [StateVector, ParticleNumber])
        program = Program(circuit, [*map(cirq.Z, qubits)], weights=weights)
        assert program.cost()[:2] == ("particle number", math.comb(n, 3))
    np.testing.assert_allclose(program.run(values)[0], closed_form(values), atol=1e-12)
    upstream, direction = rng.normal(size=n), 1e-6 * rng.normal(size=len(bonds))
    change = upstream @ (closed_form(values + direction) - closed_form(values - direction)) / 2
    assert program.gradient([upstream], values).weights @ direction == pytest.approx(change, 1e-7)


def test_exact_evolution_of_a_magnon_on_a_ring_of_eighty():
    n = 80
    qubits, kind = cirq.LineQubit.range(n), Sector.of(n, 1)
    evolution = gates.PauliEvolution(hopping_words(n, ring=True), [0.5] * 2 * n, W)
    program = Program(cirq.Circuit(evolution(*qubits)), weights=[W])
    final = program.run([6.0], states=kind.from_bits(np.eye(1, n, 10)))[0]
    ring = scipy.linalg.circulant(np.isin(np.arange(n), (1, n - 1)))
    np.testing.assert_allclose(final[::-1], scipy.linalg.expm(-6j * ring)[:, 10], atol=1e-12)


def interacting(n, extra=()):
    qubits = cirq.LineQubit.range(n)
    bonds = [*itertools.pairwise(qubits)]
    layer = [cirq.FSimGate(W, 0.4).on_each(bonds[first::2]) for first in (0, 1)]
    circuit = cirq.Circuit(cirq.X.on_each(qubits[3::20]), [layer] * 10, extra, [layer] * 10)
    return Program(circuit, cirq.Z(qubits[n // 2]), weights=[W])


def test_it_is_chosen_by_itself_and_takes_any_batch():
    program = interacting(40)
    assert program.cost()[:2] == ("particle number", 780)
    weights = np.linspace(0, 1, 70)[:, None]
    values, slopes, _ = program.linearised(weights, None)
    assert_agree([values[[5, 69]]], [np.vstack([program.run(w) for w in weights[[5, 69]]])])
    assert_agree([slopes], [program.gradient(np.ones((70, 1)), weights).weights])
    assert program.run(np.empty((0, 1))).shape == (0, 1)


def test_a_refusal_names_the_one_gate_in_the_way():
    program = interacting(60, extra=cirq.rx(1e-9).on(cirq.LineQubit(17)))
    with pytest.raises(TooLargeError) as refusal:
        program.run([0.3])
    nearest = str(refusal.value).splitlines()[2]
    assert nearest.startswith("- particle number: The gate Rx(")
    assert nearest.endswith("(q(17)) changes the number of ones.")


def test_a_sector_that_is_too_large_is_refused_at_once():
    qubits = cirq.LineQubit.range(80)
    hops = [(cirq.SWAP**W).on_each(itertools.pairwise(qubits))] * 3
    program = Program(cirq.Circuit(cirq.X.on_each(qubits[::2]), hops), weights=[W])
    with pytest.raises(TooLargeError, match="GiB"):
        program.run([0.3])


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), ones=st.integers(0, len(QUBITS)))
def test_any_conserving_circuit_agrees_on_any_sector(seed, ones):
    rng = np.random.default_rng(seed)
    circuit, readouts = cirq.Circuit(body(rng, QUBITS, 8)), readouts_for(rng)
    data = random_data(rng, ones)
    methods = ParticleNumber, StateVector
    assert_agree(*(results(method, circuit, readouts, seed, data) for method in methods))
