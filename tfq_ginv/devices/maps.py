"""A device's qubits in the plane."""

from collections.abc import Sequence

import cirq
import networkx as nx
import numpy as np
from matplotlib.axes import Axes


def draw_errors(
    graph: nx.Graph,
    names: Sequence[cirq.Qid],
    gate_errors: np.ndarray,
    readout_errors: np.ndarray,
    ax: Axes,
) -> None:
    """Draws the device, with couplers and qubits coloured by their errors if those differ.

    The nodes of `graph` and the arrays index `names`.
    """
    by_qubit = positions(nx.relabel_nodes(graph, dict(enumerate(names))))
    places = {index: by_qubit[qubit] for index, qubit in enumerate(names)}
    ax.set(aspect="equal")
    ax.set_axis_off()
    couplers = nx.draw_networkx_edges(graph, places, width=3, edge_color="0.7", ax=ax)
    qubits = nx.draw_networkx_nodes(graph, places, [*places], node_size=60, node_color="0.4", ax=ax)
    edge_errors = np.array([gate_errors[edge] for edge in graph.edges])
    for label, artist, errors, colours, outline in [
        ("two-qubit error", couplers, edge_errors, "autumn_r", None),
        ("readout error", qubits, readout_errors, "winter_r", "face"),
    ]:
        if len(np.unique(errors)) > 1:
            artist.set(array=100 * errors, cmap=colours)
            artist.set_edgecolor(outline)
            ax.figure.colorbar(artist, ax=ax, label=f"{label} (%)", shrink=0.8)


def positions(graph: nx.Graph) -> dict[cirq.Qid, tuple[float, float]]:
    if all(isinstance(qubit, cirq.GridQubit) for qubit in graph):
        return {qubit: (qubit.col, -qubit.row) for qubit in graph}
    return nx.kamada_kawai_layout(graph)
