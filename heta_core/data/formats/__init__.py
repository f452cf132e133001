"""One reader per file format, which declares the part of the import plan that the format fixes."""
