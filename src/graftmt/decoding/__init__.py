"""One translator over transformers and CTranslate2."""
