"""How a notebook shows a layer."""

from tfq_ginv import display
from tfq_ginv.measurement.blueprint import Blueprint


def blueprint_html(title: str, blueprint: Blueprint, weights: int) -> str:
    counts = {"qubit": len(blueprint.qubits), "weight": weights, "feature": len(blueprint.features)}
    lines = display.diagram(blueprint.circuit, blueprint.qubits)
    return display.listing(title, counts, lines + display.readout_lines(blueprint.readout))
