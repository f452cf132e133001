"""Defences that apply to any model. HAN-RoHe is in `models`."""
