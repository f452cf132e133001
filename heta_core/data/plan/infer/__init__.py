"""Inference of an import plan from a data source and the user's read settings."""
