"""F1 scores of victim models under an attack, and sanity checks of those scores."""
