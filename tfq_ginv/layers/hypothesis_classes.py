"""The three hypothesis classes of Larocca et al., with any trainable circuit and readout.

The circuit may entangle the copies, so these layers simulate the whole joint register.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv import engine
from tfq_ginv.checks import as_qubits, positive_integer
from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.layers.arguments import Readout, as_readout, used_qubits
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.states import Vectors
from tfq_ginv.values import detached


class JointLayer(QuantumLayer):
    """A circuit on a register of ancillas and copies. `qubits` are those of one datum."""

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Readout,
        copies: int,
        ancillas: int,
        *,
        register: Sequence[cirq.Qid] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.readout = as_readout(readout)
        used = used_qubits(circuit, self.readout)
        self._circuit = detached(circuit)
        self.copies = positive_integer(copies, "copies")
        self.ancillas = ancillas and positive_integer(ancillas, "ancillas")
        self.register = tuple(used) if register is None else as_qubits(register, "register")
        n, left = divmod(len(self.register) - ancillas, copies)
        if left or n < 1 or n != len(self.register_for(n)):
            raise ValueError(
                f"The register's {len(self.register)} qubits are not {ancillas} ancillas and "
                f"{copies} copies of {len(self.qubits) if self.qubits else 'n'} qubits. Pass "
                "`register=` to name idle ones."
            )
        require_memory(self._complex.itemsize << len(self.register), "The joint state")
        self.set_size(n)

    def blueprint_for(self, n: int) -> Blueprint:
        source, register = self.register_for(n), tuple(self.register)
        return Blueprint(register, self._circuit, self.readout, source=source, uses=self.copies)


class MultiCopy(JointLayer):
    """Tr[U rho^(x k) U^dagger O] for each readout O, [batch, readouts] (Eq. 2).

    Time and memory grow as 2^(k n) for vectors and 4^(k n) for density matrices.

    Args:
        circuit: U. Every symbol is a trainable weight.
        readout: One Pauli sum or observable on the register, or a list.
        copies: k.
        ancillas: How many leading qubits of the register start in |0>.
        register: The ancillas, then the first copy, the second and so on. By default the sorted
            qubits of `circuit` and `readout`.
        **kwargs: See `QuantumLayer`. `qubits` are those of circuits given as data.

    >>> a, b = cirq.LineQubit.range(2)
    >>> swap = (1 + sum(pauli(a) * pauli(b) for pauli in (cirq.X, cirq.Y, cirq.Z))) / 2
    >>> MultiCopy(cirq.Circuit(), swap)(np.eye(2, dtype=np.complex64)[None] / 2).numpy().tolist()
    [[0.5]]
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Readout,
        copies: int = 2,
        ancillas: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(circuit, readout, copies, ancillas, **kwargs)


class AncillaTest(JointLayer):
    """Tr[U (|0><0| x rho x rho) U^dagger O] for O on the ancilla, [batch, readouts] (Eq. 58).

    The arguments are those of `MultiCopy`. The ancilla is the register's first qubit, and the
    readout is Z on it by default.
    """

    def __init__(
        self, circuit: cirq.AbstractCircuit, readout: Readout | None = None, **kwargs: Any
    ) -> None:
        if readout is None:
            readout = cirq.Z((kwargs.get("register") or used_qubits(circuit, None))[0])
        super().__init__(circuit, readout, 2, 1, **kwargs)
        for item in self.readout:
            if not isinstance(item, cirq.PauliSum) or set(item.qubits) - {self.register[0]}:
                raise ValueError(
                    f"The readout {item} must act only on the ancilla {self.register[0]}. For any "
                    "other, use MultiCopy with ancillas=1."
                )


class Dynamics(JointLayer):
    """The expectations of each readout in U (W x W) |Psi_in>, [batch, readouts] (Eq. 27).

    The input is unitaries W, [batch, 2^n, 2^n], or circuits. A sample takes memory O(4^n).

    Args:
        circuit: U, on 2 n qubits. This, `readout` and the keywords are as in `MultiCopy`.
        initial_state: Psi_in, as a vector or a circuit on the register. By default Phi+.
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Readout,
        initial_state: cirq.AbstractCircuit | np.ndarray | None = None,
        **kwargs: Any,
    ) -> None:
        self.initial_state: Any = None
        super().__init__(circuit, readout, 2, 0, **kwargs)
        qubits, n = list(self.register), len(self.register) // 2
        start = bell_basis(qubits[:n], qubits[n:]) ** -1 if initial_state is None else initial_state
        if isinstance(start, cirq.AbstractCircuit):
            self.initial_state, vector = start.freeze(), engine.prepare(start, qubits)
        else:
            self.initial_state = vector = np.array(start, complex)
        if vector.shape != (4**n,):
            raise ValueError(
                f"initial_state must be a pure state of the register's {2 * n} qubits, but has the "
                f"shape {list(vector.shape)}."
            )
        Vectors(vector[None]).check()
        self._layout = self.blueprint_for(n)

    def blueprint_for(self, n: int) -> Blueprint:
        return dataclasses.replace(
            super().blueprint_for(n), unitaries=True, start=self.initial_state
        )
