"""The import plan: its data model, its inference from a data source, and its application."""
