import cirq
import pytest

from tfq_ginv.datasets.circuits import to_tensor
from tfq_ginv.serialization import circuit_from_bytes

a, b, c = cirq.GridQubit.rect(1, 3)


def test_each_element_holds_its_circuit_and_data_qubits():
    circuits = [cirq.Circuit(cirq.CSWAP(a, b, c)), cirq.Circuit(cirq.rx(0.123456789)(a))]
    elements = to_tensor(iter(circuits), iter([a, b])).numpy()
    assert [circuit_from_bytes(data) for data in elements] == [(one, (a, b)) for one in circuits]
    assert to_tensor([]).shape == [0]
    with pytest.raises(TypeError, match="list of circuits"):
        to_tensor(circuits[0])
