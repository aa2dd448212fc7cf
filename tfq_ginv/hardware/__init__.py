"""Runs a trained model on a quantum processor."""

from .job import Job, export, load
from .ledger import Shots
from .reports import Report
from .training import preview

__all__ = ["Job", "Report", "Shots", "export", "load", "preview"]
