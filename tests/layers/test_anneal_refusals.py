import cirq
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg

ANNEAL = tg.feature_maps.Adiabatic(tg.hamiltonians.transverse_ising(3), time=1, steps=2)
READOUT = cirq.X(ANNEAL.qubits[0])


def model(*layers):
    return tf.keras.Sequential([tf.keras.Input((1,)), *layers])


def anneal(*readout, **options):
    return tg.layers.FeatureMap(ANNEAL, *readout, **options)


def measure():
    return tg.layers.PQC(cirq.Circuit(), READOUT, qubits=ANNEAL.qubits)


ROUTES = {
    "states": lambda x: anneal()(x),
    "readout": lambda x: anneal(READOUT)(x),
    "shots": lambda x: anneal(READOUT, repetitions=10)(x),
    "noise": lambda x: anneal(READOUT, noise=cirq.depolarize(0.01))(x),
    "sampler": lambda x: anneal(READOUT, backend=cirq.Simulator(), repetitions=10)(x),
    "chain": lambda x: tg.layers.Chain([anneal(), measure()])(x),
    "export": lambda x: tg.hardware.export(model(anneal(), measure()), x, processor="rainbow"),
    "dataset": lambda x: tg.datasets.ground_states(ANNEAL, x, [0]),
    "kernel": lambda x: tg.kernels.FidelityKernel(feature_map=ANNEAL)(x),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_refuses_an_x_that_the_anneal_cannot_reach(route):
    ROUTES[route](np.float32([[1.5]]))
    with pytest.raises(ValueError, match=r"No anneal reaches the ground state at x = \[-1.5\]"):
        ROUTES[route](np.float32([[-1.5]]))
