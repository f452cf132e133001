"""Streamlit components shared by the pages: session state, widgets, jobs and report rendering."""
