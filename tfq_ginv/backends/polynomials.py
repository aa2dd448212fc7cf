"""Stages that are polynomials in their input, and so have all higher derivatives."""

import abc
from collections.abc import Sequence

import numpy as np

from tfq_ginv.backends.stages import Jet, JetPullBack, Signal, Stage
from tfq_ginv.engine.jets.interpolation import Arrays, Function, Interpolation
from tfq_ginv.engine.jets.parts import norms, steps_for
from tfq_ginv.states import Densities, Zero


class Polynomial(Stage):
    """A polynomial in the signal's states or, if it has none, its values. The rest passes by."""

    @abc.abstractmethod
    def degree(self, signal: Signal) -> int:
        """In the real and imaginary parts of all its input together. Too high only costs time."""

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        first = jet[0]
        if first.states and isinstance(first.states[0], Zero):
            return jet, lambda gradients: gradients
        output = self.forward(first)[0]  # This also checks the input, which the nodes need not fit.

        def value(point: Arrays) -> np.ndarray:
            return _arrays(self.forward(_holding(first, first, point))[0])[0]

        def gradient(point: Arrays, upstream: np.ndarray) -> Arrays:
            pull_back = self.forward(_holding(first, first, point))[1]
            return _arrays(pull_back(_holding(Signal(), output, [upstream])))

        arguments = _stacked(jet, first)
        steps = steps_for(sum(map(norms, arguments)))  # type: ignore[arg-type]
        function = Function(value, gradient, self.degree(first), str(self))
        interpolation = Interpolation(function, arguments, steps)
        parts = interpolation.parts().astype(_arrays(output)[0].dtype)

        def pull_back(gradients: Jet) -> Jet:
            if output.states and not gradients[0].states:
                return gradients
            slopes = zip(*interpolation.pull_back(*_stacked(gradients, output)), strict=True)
            return [_holding(one, first, own) for one, own in zip(gradients, slopes, strict=True)]

        pairs = zip([output, *jet[1:]], parts, strict=True)
        return [_holding(one, output, [part]) for one, part in pairs], pull_back


def _arrays(signal: Signal) -> list[np.ndarray]:
    return [one.array for one in signal.states] or [signal.values]


def _holding(signal: Signal, like: Signal, arrays: Arrays) -> Signal:
    """`signal` with `arrays` for states, of the kinds that `like` has, or else for values."""
    if not like.states:
        return signal._replace(states=(), values=arrays[0])
    pairs = zip(like.states, arrays, strict=True)
    return signal._replace(states=tuple(one.like(array) for one, array in pairs))


def _stacked(jet: Sequence[Signal], like: Signal) -> list[np.ndarray]:
    """Each array's parts in double precision. Density matrices vary among Hermitian ones."""
    stacks = [np.array(parts) for parts in zip(*map(_arrays, jet), strict=True)]
    stacks = [stack.astype(np.result_type(stack, float)) for stack in stacks]
    for k, states in enumerate(like.states):
        if isinstance(states, Densities):
            stacks[k] = (stacks[k] + stacks[k].conj().swapaxes(2, 3)) / 2
    return stacks
