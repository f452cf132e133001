"""Reproduction of the papers' experiments, with statistical tests of their published findings."""
