"""Structure attacks that optimize edge flips against an ensemble of surrogate models."""
