"""A picture of where a circuit lies on a device."""

import collections

import cirq
import networkx as nx
from matplotlib import pyplot
from matplotlib.axes import Axes

from tfq_ginv.devices import maps
from tfq_ginv.devices.processor import Processor


def draw_layout(
    circuit: cirq.AbstractCircuit, processor: str | cirq.Device | Processor, ax: Axes | None = None
) -> Axes:
    """Draws the device with a compiled circuit's qubits in colour, and returns the axes.

    A measured qubit shows its column in the bits, and a coupler its number of gates.
    """
    processor = Processor.of(processor)
    if not processor.qubits:
        raise ValueError("The circuit is compiled for no device, so it has no layout to draw.")
    graph, ax = processor.couplers, ax or pyplot.subplots()[1]
    loads: collections.Counter = collections.Counter()
    columns: dict[cirq.Qid, int] = {}
    for operation in circuit.all_operations():
        if cirq.is_measurement(operation):
            columns |= {qubit: len(columns) + k for k, qubit in enumerate(operation.qubits)}
        elif len(operation.qubits) == 2:
            loads[tuple(sorted(operation.qubits))] += 1
    places = maps.positions(graph)
    nx.draw(graph, places, ax, node_color="0.88", edge_color="0.88", node_size=120)
    used = sorted(circuit.all_qubits())
    nx.draw_networkx_edges(graph, places, list(loads), width=2.5, edge_color="C0", ax=ax)
    nx.draw_networkx_nodes(graph, places, used, node_color="C0", node_size=260, ax=ax)
    nx.draw_networkx_labels(graph, places, columns, font_color="white", font_size=9, ax=ax)
    nx.draw_networkx_edge_labels(graph, places, loads, font_size=7, rotate=False, ax=ax)
    ax.set(title=str(processor), aspect="equal")
    return ax
