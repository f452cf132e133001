"""The `camouflage-inject` attack: injected nodes whose anomaly scores are like real nodes'."""
