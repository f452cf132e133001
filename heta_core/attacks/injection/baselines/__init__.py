"""The injection baselines of the HeTa paper. docs/methods.md describes the implementations."""
