"""What the methods for a conserved number and for a conserved parity share."""

import dataclasses
import functools
from typing import ClassVar

from tfq_ginv.compilation.conservation import Conserving, NotConservedError, conserving
from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import Channel
from tfq_ginv.engine.methods.base import Method
from tfq_ginv.states import Zero

_MOST_LEFT_OUT = 8
_WORTH_A_SEARCH = 10**10  # operations of one pass


class Conservative(Method):
    """Applies where the circuit conserves the number of ones or, with `is_parity`, its parity."""

    is_parity: ClassVar[bool]
    is_asked_early = True

    def applies(self) -> bool:
        return not self.problem.is_noisy and isinstance(self._found, Conserving)

    @property
    def obstacle(self) -> str | None:  # type: ignore[override]
        """Like `nearness` it is worked out only for a refusal, so other circuits do not pay."""
        if isinstance(found := self._found, Conserving):
            return None
        what = "the parity of the number of ones" if self.is_parity else "the number of ones"
        effect = f"leaves {what} of the start open" if found.prepares else f"changes {what}"
        if isinstance(found.culprit, Channel):
            effect = "mixes the state"
        return f"{self.problem.circuit.named(found.culprit)} {effect}."

    @functools.cached_property
    def nearness(self) -> float:  # type: ignore[override]
        """How much is read once a few culprits are left out, since reading stops at the first."""
        whole = self.problem.circuit
        circuit, found = whole, self._found
        for _ in range(_MOST_LEFT_OUT):
            if isinstance(found, NotConservedError):
                rest = [one for one in circuit.primitives if one is not found.culprit]
                circuit = dataclasses.replace(circuit, primitives=rest)
                found = self._read(circuit)
        unread = found.unread if isinstance(found, NotConservedError) else 0
        return (len(circuit.primitives) - unread) / max(1, len(whole.primitives))

    @property
    def _steps(self) -> Conserving:
        assert isinstance(self._found, Conserving)
        return self._found

    @functools.cached_property
    def _found(self) -> Conserving | NotConservedError:
        return self._read(self.problem.circuit)

    def _read(self, circuit: Lowered) -> Conserving | NotConservedError:
        try:
            return conserving(
                circuit,
                parity=self.is_parity,
                from_zero=self.problem.kind is Zero,
                searches=self.to_beat > _WORTH_A_SEARCH,
            )
        except NotConservedError as error:
            return error.with_traceback(None)
