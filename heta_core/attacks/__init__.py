"""Attacks, which propose edits, and the threat models that validate those edits."""
