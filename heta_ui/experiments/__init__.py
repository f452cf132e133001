"""The tabs of the Experiments page."""
