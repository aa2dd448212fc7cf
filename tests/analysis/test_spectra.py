import collections
import itertools
import math

import cirq
import numpy as np
import pytest
import scipy.special
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from tfq_ginv import feature_maps as fm
from tfq_ginv.analysis.spectra import gap_spectrum, mode_spectrum
from tfq_ginv.gates import evolve
from tfq_ginv.hamiltonians import cluster, ising

X, Y, Z = cirq.X, cirq.Y, cirq.Z
a, b, c = cirq.LineQubit.range(3)
x, w = sympy.symbols("x w")


@pytest.mark.parametrize(
    ("spectrum_of", "degree", "total", "at_zero"),
    [(mode_spectrum, 60, 5**5, 113), (gap_spectrum, 120, 5**10, 255_497)],
)
@pytest.mark.parametrize("decomposed", [False, True])
def test_the_anneal_has_the_reference_spectra(spectrum_of, degree, total, at_zero, decomposed):
    anneal, unit = fm.Adiabatic(ising(4), time=3, steps=5), 3 / 25
    spectrum = spectrum_of(cirq.Circuit(cirq.decompose(anneal.circuit)) if decomposed else anneal)
    np.testing.assert_allclose(
        spectrum.frequencies / unit, range(-degree, degree + 1, 2), atol=1e-9
    )
    assert spectrum.degree == pytest.approx(degree * unit)
    assert spectrum.width == degree / 2
    assert (spectrum.counts.sum(), spectrum.counts[degree // 2]) == (total, at_zero)


def test_counts_are_exact_beyond_64_bits_and_logarithms_go_past_floats():
    spectrum = gap_spectrum(fm.Adiabatic(ising(4), 1, 30))
    assert spectrum.counts.sum() == 5**60
    np.testing.assert_allclose(spectrum.log_counts, [*map(math.log, spectrum.counts)], atol=1e-10)
    binomial = gap_spectrum(cirq.Circuit([cirq.rz(x)(a), cirq.H(a)] * 600))
    expected = [math.log(math.comb(1200, k)) for k in range(1201)]
    np.testing.assert_allclose(binomial.log_counts, expected, atol=1e-9)


def test_sizes_past_each_limit_are_refused_and_the_rest_still_works():
    spectrum = gap_spectrum(fm.Adiabatic(ising(4), 20, 200))
    with pytest.raises(ValueError, match="Use log_counts"):
        _ = spectrum.counts
    assert scipy.special.logsumexp(spectrum.log_counts) == pytest.approx(400 * math.log(5))
    spectrum = gap_spectrum(fm.Adiabatic(ising(4), 300, 3000))
    assert spectrum.degree == pytest.approx(4 * 300 * 3001 / 3000)
    with pytest.raises(ValueError, match="too large to list"):
        _ = spectrum.frequencies


def test_tower_and_phase_maps_have_flat_modes_and_triangular_gaps():
    for feature_map, modes in (fm.Tower(4), 11), (fm.Tower(30), 466), (fm.Phase(9), 512):
        assert mode_spectrum(feature_map).counts.tolist() == [1] * modes
        triangle = [*range(1, modes), *range(modes, 0, -1)]
        assert gap_spectrum(feature_map).counts.tolist() == triangle
    assert gap_spectrum(fm.Tower(4)).degree == pytest.approx(20)
    assert gap_spectrum(fm.Reuploading(2, 3)).degree == pytest.approx(6)


@pytest.mark.parametrize(
    "operations",
    [
        [evolve(0.25 * (X(a) * Y(b) - Y(a) * X(b)), x)],
        [evolve(X(a) * Y(b), x / 4), cirq.H(c), evolve(Y(a) * X(b), -x / 4)],
        [cirq.givens(x / 2).on(a, b)],
        [cirq.FSimGate(x / 2, 0).on(a, b)],
        [cirq.ThreeQubitDiagonalGate([0, x / 2, 1, 0, 0, 2, x, 0]).on(a, c, b)],
        [cirq.ry(x).on(b).controlled_by(a, control_values=[0])],
        [
            cirq.CircuitOperation(
                cirq.FrozenCircuit(cirq.ISWAP(a, b) ** (x / np.pi)), use_repetition_ids=False
            )
        ],
    ],
)
def test_every_way_of_writing_a_generator_gives_one_spectrum(operations):
    spectrum = gap_spectrum(cirq.Circuit(operations))
    np.testing.assert_allclose(spectrum.frequencies, [-1, -0.5, 0, 0.5, 1], atol=1e-12)
    assert spectrum.counts.tolist() == [1, 2, 3, 2, 1]


def test_a_generator_of_terms_that_do_not_commute_is_one_step_however_often_it_is_applied():
    spectrum = mode_spectrum(cirq.Circuit([evolve(0.6 * X(a) + 0.8 * Z(a), x)] * 2))
    np.testing.assert_allclose(spectrum.frequencies, [-2, 2])


def test_only_a_gate_that_does_not_commute_ends_a_step():
    def counts(between):
        circuit = cirq.Circuit(cirq.rz(x)(a), between, cirq.rz(x)(a))
        return mode_spectrum(circuit, x).counts.tolist()

    assert counts(cirq.CNOT(a, b)) == counts(cirq.rz(w)(a)) == [1, 1]
    assert counts(cirq.CNOT(b, a)) == counts(cirq.rx(w)(a)) == [1, 2, 1]
    assert counts(cirq.H(b).controlled_by(a)) == [1, 1]
    assert counts(cirq.H(a).controlled_by(b)) == counts(cirq.qft(a, b, c)) == [1, 2, 1]


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(
            st.tuples(st.text("IXYZ", min_size=3, max_size=3), st.sampled_from([1, -0.5, 2**0.5])),
            min_size=1,
            max_size=4,
        ),
        min_size=1,
        max_size=3,
    )
)
def test_convolution_agrees_with_enumeration(generators):
    circuit, levels = cirq.Circuit(cirq.rz(x)(a)), [[-0.5, 0.5]]
    for k, terms in enumerate(generators):
        generator = Z(a) * 0.25 + sum(
            weight * cirq.DensePauliString(word).on(a, b, c) for word, weight in terms
        )
        mixer = cirq.MatrixGate(cirq.testing.random_unitary(8, random_state=k))
        circuit += [mixer.on(a, b, c), evolve(generator, x)]
        levels.append(np.unique(np.linalg.eigvalsh(generator.matrix([a, b, c])).round(11)))
    expected = collections.Counter(round(sum(choice), 6) for choice in itertools.product(*levels))
    spectrum = mode_spectrum(circuit)
    np.testing.assert_allclose(spectrum.frequencies, sorted(expected), atol=1e-6)
    assert spectrum.counts.tolist() == [expected[key] for key in sorted(expected)]
    np.testing.assert_allclose(np.exp(spectrum.log_counts), spectrum.counts.astype(float))


def test_one_of_several_features_is_chosen_and_weights_scale_it():
    anneal = fm.Adiabatic(cluster(4), 4, 2)
    assert [mode_spectrum(anneal, k).width for k in (0, 1)] == [6, 3]
    circuit = cirq.Circuit(cirq.rx(w * x + 1)(a))
    assert gap_spectrum(circuit, "x", values={w: 3}).degree == pytest.approx(3)
    with pytest.raises(ValueError, match=r"depends on \['w'\]"):
        gap_spectrum(circuit, "x")
    with pytest.raises(ValueError, match="feature must say"):
        gap_spectrum(anneal)


@pytest.mark.parametrize(
    "source",
    [
        fm.Adiabatic(ising(4), 1, 5, "exact"),
        fm.ImaginaryTime(ising(4)),
        fm.Amplitude(2),
        fm.Chebyshev(2),
        fm.Chebyshev(2).circuit,
        cirq.Circuit(evolve(X(a) + cirq.PauliString(Z(a), coefficient=x))),
        cirq.Circuit(cirq.rx(x)(a), cirq.measure(a)),
        cirq.Circuit(cirq.rx(abs(x))(a)),
    ],
)
def test_a_map_without_a_spectrum_says_so(source):
    with pytest.raises(ValueError, match="has no spectrum"):
        mode_spectrum(source)


def test_a_notebook_draws_a_spectrum_unless_counting_it_would_take_long():
    assert gap_spectrum(fm.Tower(2))._repr_png_().startswith(b"\x89PNG")
    assert gap_spectrum(fm.Adiabatic(ising(4), 30, 300))._repr_png_() is None


def test_the_plot_has_a_line_for_each_frequency():
    ax = gap_spectrum(fm.Tower(2)).plot(Figure().subplots(), unit=2)
    tops = [segment[1] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(tops, [(k, 4 - abs(k)) for k in range(-3, 4)], atol=1e-12)
