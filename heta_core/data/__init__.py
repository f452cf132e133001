"""Graph loading and export: built-in datasets, downloads, readers, writers and the demo graph."""
