"""Observables on several copies of a state, computed from one copy."""

from tfq_ginv.observables.base import Observable, Setting

__all__ = ["Observable", "Setting"]
