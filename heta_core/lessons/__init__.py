"""Interactive tutorials: sequences of multiple-choice questions with computed answers."""
