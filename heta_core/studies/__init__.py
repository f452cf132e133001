"""Studies: experiments that are repeated over seeds and return a long-format DataFrame."""
