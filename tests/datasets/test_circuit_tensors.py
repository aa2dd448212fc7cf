import sys

import cirq
import numpy as np
import pytest

from tfq_ginv.datasets.circuits import to_tensor
from tfq_ginv.serialization import circuit_from_bytes
from tfq_ginv.serialization.formats import is_circuit_bytes
from tfq_ginv.serialization.tfq_format import read_circuit

a, b, c = cirq.GridQubit.rect(1, 3)


def test_each_element_holds_its_circuit_and_data_qubits():
    circuits = [cirq.Circuit(cirq.CSWAP(a, b, c)), cirq.Circuit(cirq.rx(0.123456789)(a))]
    elements = to_tensor(iter(circuits), iter([a, b])).numpy()
    assert [circuit_from_bytes(data) for data in elements] == [(one, (a, b)) for one in circuits]
    assert to_tensor([]).shape == [0]
    with pytest.raises(TypeError, match="list of circuits"):
        to_tensor(circuits[0])


def test_reads_tfq_tensors():
    tfq = pytest.importorskip("tensorflow_quantum")
    circuit = cirq.Circuit(
        cirq.H(b),
        cirq.rx(0.5)(a).controlled_by(b, control_values=[0]),
        cirq.FSimGate(0.25, 0.5)(a, b),
        cirq.I(c),
    )
    data = tfq.convert_to_tensor([circuit]).numpy()[0]
    restored, qubits = read_circuit(data)
    assert not is_circuit_bytes(data)
    assert qubits == (a, b, c)
    np.testing.assert_allclose(restored.unitary(), circuit.unitary(), atol=1e-5)
    for damaged in (b"", b"not a circuit", data[:-3]):
        with pytest.raises(ValueError, match="Expected a circuit"):
            read_circuit(damaged)


def test_says_how_to_get_tfq(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_quantum.core.proto", None)
    with pytest.raises(ImportError, match="pip install"):
        read_circuit(b"")
