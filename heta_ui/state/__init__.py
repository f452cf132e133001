"""Session state, background jobs and user identity."""
