"""Report builders (`View` subclasses) that compute figures and tables for the app, API and CLI."""
