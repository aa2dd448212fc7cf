"""Pictures of a device and of where a circuit lies on it."""

import collections

import cirq
import networkx as nx
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from tfq_ginv.devices.processor import Processor


def draw_layout(
    circuit: cirq.AbstractCircuit, processor: str | cirq.Device | Processor, ax: Axes | None = None
) -> Axes:
    """Draws the device with a compiled circuit's qubits in colour, and returns the axes.

    A measured qubit shows its column in the bits, and a coupler its number of gates.
    """
    processor = Processor.of(processor)
    graph, ax = processor.couplers, ax or pyplot.subplots()[1]
    loads: collections.Counter = collections.Counter()
    columns: dict[cirq.Qid, int] = {}
    for operation in circuit.all_operations():
        if cirq.is_measurement(operation):
            columns |= {qubit: len(columns) + k for k, qubit in enumerate(operation.qubits)}
        elif len(operation.qubits) == 2:
            loads[tuple(sorted(operation.qubits))] += 1
    places = _places(graph)
    nx.draw(graph, places, ax, node_color="0.88", edge_color="0.88", node_size=120)
    used = sorted(circuit.all_qubits())
    nx.draw_networkx_edges(graph, places, list(loads), width=2.5, edge_color="C0", ax=ax)
    nx.draw_networkx_nodes(graph, places, used, node_color="C0", node_size=260, ax=ax)
    nx.draw_networkx_labels(graph, places, columns, font_color="white", font_size=9, ax=ax)
    nx.draw_networkx_edge_labels(graph, places, loads, font_size=7, rotate=False, ax=ax)
    ax.set(title=str(processor), aspect="equal")
    return ax


def draw_errors(processor: Processor, ax: Axes) -> None:
    """Draws the device, with couplers and qubits coloured by their errors if those differ."""
    graph, by_qubit = processor.graph, _places(processor.couplers)
    places = {index: by_qubit[qubit] for index, qubit in enumerate(processor.qubits)}
    ax.set(aspect="equal")
    ax.set_axis_off()
    couplers = nx.draw_networkx_edges(graph, places, width=3, edge_color="0.7", ax=ax)
    qubits = nx.draw_networkx_nodes(graph, places, [*places], node_size=60, node_color="0.4", ax=ax)
    gate_errors = np.array([processor.gate_errors[edge] for edge in graph.edges])
    for label, artist, errors, colours, outline in [
        ("two-qubit error", couplers, gate_errors, "autumn_r", None),
        ("readout error", qubits, processor.readout_errors, "winter_r", "face"),
    ]:
        if len(np.unique(errors)) > 1:
            artist.set(array=100 * errors, cmap=colours)
            artist.set_edgecolor(outline)
            ax.figure.colorbar(artist, ax=ax, label=f"{label} (%)", shrink=0.8)


def _places(graph: nx.Graph) -> dict[cirq.Qid, tuple[float, float]]:
    if all(isinstance(qubit, cirq.GridQubit) for qubit in graph):
        return {qubit: (qubit.col, -qubit.row) for qubit in graph}
    return nx.kamada_kawai_layout(graph)
