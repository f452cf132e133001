"""`heta sweep`: attacks over a parameter grid, in local processes or on a Dask cluster."""
