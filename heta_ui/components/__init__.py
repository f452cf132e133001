"""Streamlit components that several pages use to render results, navigation and errors."""
