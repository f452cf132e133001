"""Node-level and edge-level analysis of how an attack changes the victim models' predictions."""
