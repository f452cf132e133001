"""The `ensemble-inject` attack: node injection optimized against several surrogate models."""
