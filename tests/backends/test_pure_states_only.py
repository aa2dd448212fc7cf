"""Every way to run a measure of pure states refuses mixed ones."""

import cirq
import numpy as np
import pytest
from backend_cases import FEATURES, L, QuickSampler, a, b, c, circuits, needs_tfq, x

import tfq_ginv as tg

each_backend = pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="exact"),
        pytest.param({"repetitions": 2000, "seed": 0}, id="shots"),
        pytest.param({"noise": cirq.depolarize(1e-3)}, id="noise"),
        pytest.param({"backend": QuickSampler(), "repetitions": 2000}, id="sampler"),
        pytest.param({"backend": "tfq"}, id="tfq", marks=needs_tfq),
    ],
)
BELL = cirq.Circuit(cirq.H(a), cirq.CNOT(a, b))


@each_backend
def test_mixed_data_are_refused_unless_allowed(options):
    mixed, noisy = circuits(0, mixed=True), tg.datasets.to_tensor([BELL + cirq.bit_flip(0.2)(a)])
    for data in mixed, noisy:
        for layer in L.Entanglement("n_tangle", qubits=2), L.LearnedEntanglement(qubits=2):
            L.set_backend(layer, **{k: v for k, v in options.items() if k != "seed"})
            with pytest.raises(ValueError, match="is mixed, with purity"):
                layer(data)
    exact, found = (
        L.Entanglement("meyer_wallach", allow_mixed=True, qubits=2, **own)(mixed)
        for own in ({}, options)
    )
    np.testing.assert_allclose(found, exact, atol=0.1)


@each_backend
def test_an_ancilla_that_is_left_alone_does_not_mix(options):
    data = tg.datasets.to_tensor([BELL + cirq.H(c)], [a, b])
    found = L.Entanglement("meyer_wallach", qubits=2, **options)(data)
    np.testing.assert_allclose(found, 1, atol=0.1)


@each_backend
def test_channels_in_the_layers_circuit_are_refused(options):
    circuit = BELL + cirq.ry(x)(a) + cirq.bit_flip(0.2)(a)
    with pytest.raises(ValueError, match="only in pure states"):
        L.PQC(circuit, tg.observables.Entanglement("n_tangle"), [x], **options)(FEATURES)


def test_export_refuses_what_is_too_large_to_check():
    qubits = cirq.LineQubit.range(21)
    data = tg.datasets.to_tensor([cirq.Circuit(cirq.H.on_each(qubits))], qubits[:2])
    with pytest.raises(ValueError, match="too many qubits to check"):
        tg.hardware.export(L.Entanglement("n_tangle", qubits=2), data)
    assert tg.hardware.export(L.Entanglement("n_tangle", allow_mixed=True, qubits=2), data).circuits
