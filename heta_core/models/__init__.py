"""Heterogeneous GNNs, their training and their classification metrics."""
