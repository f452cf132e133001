"""The tabs of the Case study page."""
