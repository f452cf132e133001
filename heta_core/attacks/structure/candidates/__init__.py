"""Candidate edges of structure attacks: their storage, sampling and selection."""
