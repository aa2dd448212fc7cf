"""This package's engine as a backend."""

import dataclasses

from tfq_ginv.backends.base import Context, Estimator
from tfq_ginv.backends.gradients import Estimated, EstimatingBackend, not_a_circuit
from tfq_ginv.backends.joined import with_data_symbols
from tfq_ginv.backends.native.bits import bits_stage
from tfq_ginv.backends.native.exact import Exact
from tfq_ginv.backends.native.matrices import matrix_stage
from tfq_ginv.backends.native.shots import with_shots
from tfq_ginv.backends.native.sources import Encoding
from tfq_ginv.backends.stages import Pipeline, Stage
from tfq_ginv.measurement.blueprint import Blueprint


class Native(EstimatingBackend):
    """Exact values or shots, with adjoint gradients unless another differentiator is chosen."""

    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        if blueprint.encoder is not None:
            if context.noise is not None:
                raise not_a_circuit(blueprint)
            rest = self.stage(dataclasses.replace(blueprint, encoder=None), context)
            return Pipeline(Encoding(blueprint.encoder), rest)
        if context.differentiator in (None, "adjoint"):
            return _with_adjoint(blueprint, context)

        def estimated(one: Blueprint) -> Stage:
            return Estimated(self, one, context, for_states=Exact(one, context))

        return with_data_symbols(blueprint, estimated, context.dtype)

    def estimator(self, blueprint: Blueprint, context: Context) -> Estimator:
        stage = _with_adjoint(blueprint, context)
        return lambda signal: stage.forward(signal)[0].values


def _with_adjoint(blueprint: Blueprint, context: Context) -> Stage:
    if blueprint.unitaries and blueprint.readout is None and not context.repetitions:
        return with_data_symbols(blueprint, lambda one: matrix_stage(one, context), context.dtype)
    if blueprint.draws or (blueprint.measured and context.repetitions):
        return bits_stage(blueprint, context)
    return with_shots(blueprint, context) if context.repetitions else Exact(blueprint, context)
