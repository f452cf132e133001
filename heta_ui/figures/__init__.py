"""The Figures page: an editor of the case-study figure."""
