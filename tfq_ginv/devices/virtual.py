"""The processors that ship with cirq-google, and their measured noise."""

import functools
import random
from typing import Any

import cirq
import numpy as np

from tfq_ginv.devices.simulator import Simulator


def _factory(name: str) -> Any:
    from cirq_google.engine import virtual_engine_factory as factory

    if name not in factory.MEDIAN_CALIBRATIONS:
        raise ValueError(
            f"Unknown processor {name!r}: this cirq-google has {[*factory.MEDIAN_CALIBRATIONS]}. "
            "'willow_pink' needs cirq-google 1.7. For any other, pass its cirq.Device."
        )
    return factory


@functools.cache
def device(name: str) -> cirq.Device:
    return _factory(name).create_device_from_processor_id(name)


@functools.cache
def noise_properties(name: str) -> Any:
    factory = _factory(name)
    if hasattr(factory, "load_device_noise_properties"):
        return factory.load_device_noise_properties(name)
    return factory.noise_properties_from_calibration(factory.load_median_device_calibration(name))


def noise_model(name: str) -> cirq.NoiseModel:
    """The noise of a virtual processor, such as "rainbow". It applies to compiled circuits."""
    import cirq_google

    return cirq_google.NoiseModelFromGoogleNoiseProperties(noise_properties(name))


class _Unseeded:
    """Random numbers for a simulator, whose own default would repeat in every forked worker.

    Each draw starts from Python's generator, which a fork seeds anew and Keras's seed fixes.
    """

    def __getattr__(self, name: str) -> object:
        return getattr(np.random.RandomState(np.random.PCG64(random.getrandbits(128))), name)


def virtual_sampler(
    name: str, seed: int | None = None, simulator: type = Simulator
) -> cirq.Sampler:
    """The sampler of Google's noisy Quantum Virtual Machine, which runs on this computer.

    Args:
        name: "rainbow", "weber" or, from cirq-google 1.7, "willow_pink".
        seed: The seed of the shots.
        simulator: A class such as `cirq.DensityMatrixSimulator` or `qsimcirq.QSimSimulator`. By
            default the same noise runs on this package's engine.
    """
    create = _factory(name).create_default_noisy_quantum_virtual_machine
    return create(name, simulator, seed=_Unseeded() if seed is None else seed).get_sampler(name)
