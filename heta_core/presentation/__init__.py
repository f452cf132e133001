"""The `Report` container of figures and tables, and shared label, caption and table formatting."""
