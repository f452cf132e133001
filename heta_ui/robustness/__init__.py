"""The tabs of the Robustness page."""
