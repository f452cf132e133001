"""Application of a complete import plan to a data source. Nothing here guesses."""
