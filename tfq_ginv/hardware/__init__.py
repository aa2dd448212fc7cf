"""Runs a trained model on a quantum processor."""

from .job import Job, Report, export

__all__ = ["Job", "Report", "export"]
