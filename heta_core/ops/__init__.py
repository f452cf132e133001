"""Sparse kernels for message passing, and the tensor representation of a graph that they use."""
