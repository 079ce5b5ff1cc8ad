"""Converting checkpoints to CTranslate2, and decoding with it. Only converting imports torch."""
