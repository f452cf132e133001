"""Streamlit forms for attack settings and manual graph edits."""
