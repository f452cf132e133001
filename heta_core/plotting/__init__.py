"""Backend-independent descriptions of figures and tables, and their renderers."""
