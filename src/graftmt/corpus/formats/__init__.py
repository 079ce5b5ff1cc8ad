"""Each file format, read as tables of text."""
