"""Learning a new tokenizer from text."""
