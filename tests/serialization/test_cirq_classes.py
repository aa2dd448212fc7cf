"""Noise models, and the gates and tags of cirq-google, come back as themselves."""

import cirq
import cirq_google
import pytest
import sympy
from cirq.contrib import noise_models
from cirq_google.experimental import CouplerPulse
from cirq_google.experimental.noise_models import PerQubitDepolarizingWithDampedReadoutNoiseModel
from test_serialization import round_trip

from tfq_ginv.devices.virtual import noise_model

ops = cirq_google.ops
a, b = cirq.GridQubit(5, 2), cirq.GridQubit(5, 3)
t = sympy.Symbol("t")


def with_units():
    from tunits import GHz, MHz, ns

    return [
        ops.WaitGateWithUnit(5 * ns),
        ops.AnalogDetuneQubit(t, 2 * ns, 5 * GHz, neighbor_coupler_g_dict={"c": 3 * MHz}),
        ops.AnalogDetuneCouplerOnly(5 * ns, t, 1 * MHz, 2 * MHz, 1.0, (5 * GHz, None)),
    ]


ARGUMENTS = {
    "CalibrationTag": ("token",),
    "Coupler": (a, b),
    "DynamicalDecouplingTag": ("X",),
    "InternalGate": ("name", "module", 2),
    "InternalTag": ("name", "package"),
}
WITH_UNITS = with_units() if hasattr(ops, "WaitGateWithUnit") else []
GOOGLE = [
    cls(*ARGUMENTS.get(name, ()))
    for name, cls in vars(ops).items()
    if isinstance(cls, type)
    and (issubclass(cls, cirq.Gate | cirq.Qid) or name.endswith("Tag"))
    and cls not in map(type, WITH_UNITS)
]
GOOGLE += [
    *WITH_UNITS,
    CouplerPulse(cirq.Duration(nanos=10), t),
    ops.InternalGate("name", "module", delay=t, kind="fast"),
    cirq.Circuit(cirq_google.SYC(a, b), (cirq.Z(a) ** t).with_tags(ops.PhysicalZTag())),
]


@pytest.mark.parametrize("value", GOOGLE, ids=lambda value: type(value).__name__)
def test_cirq_google(value):
    restored = round_trip(value)
    assert type(restored) is type(value)
    assert restored == value


NOISE = [
    lambda: cirq.NO_NOISE,
    lambda: cirq.ConstantQubitNoiseModel(cirq.depolarize(0.1), prepend=True),
    lambda: cirq.devices.InsertionNoiseModel(
        {cirq.devices.OpIdentifier(cirq_google.SycamoreGate, a, b): cirq.bit_flip(0.1)(a)},
        require_physical_tag=False,
    ),
    lambda: cirq.devices.ThermalNoiseModel(
        {a, b}, {cirq.XPowGate: 25.0}, 1e-3, {a: 2e-3, b: 4e-3}, 3e-3, require_physical_tag=False
    ),
    lambda: noise_models.DepolarizingNoiseModel(0.1, prepend=True),
    lambda: noise_models.ReadoutNoiseModel(0.1, prepend=False),
    lambda: noise_models.DampedReadoutNoiseModel(0.1),
    lambda: noise_models.DepolarizingWithReadoutNoiseModel(0.1, 0.2),
    lambda: noise_models.DepolarizingWithDampedReadoutNoiseModel(0.1, 0.2, 0.3),
    lambda: PerQubitDepolarizingWithDampedReadoutNoiseModel({a: 0.1, b: 0.2}, {a: 0.3, b: 0.1}),
    lambda: noise_model("rainbow"),
]


@pytest.mark.parametrize("make", NOISE)
def test_noise_models(make):
    circuit = cirq.Circuit(cirq.X(a), cirq_google.SYC(a, b), cirq.measure(a, b))
    model = make()
    restored = round_trip(model)
    assert type(restored) is type(model)
    assert circuit.with_noise(restored) == circuit.with_noise(model)
