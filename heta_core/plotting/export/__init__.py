"""Export of figures and tables to files. Importing this package does not load Matplotlib."""
