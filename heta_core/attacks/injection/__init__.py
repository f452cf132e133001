"""Node injection attacks, and the constraints on injected features."""
