"""The `meta-flip` poisoning attack."""
