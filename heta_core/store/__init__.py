"""On-disk storage: the result cache, and the file format that it shares with user-saved files."""
