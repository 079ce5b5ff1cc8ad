"""Examples that are made up from the corpus, or from monolingual text."""
