# A cased WordPiece tokenizer with BERT's control tokens, for either side.
#   graftmt tokenizer --config wordpiece.yaml --tokenizer.text='corpus/*.txt'
tokenizer:
  model: wordpiece
  output_dir: runs/tokenizers/wordpiece
  vocab_size: 32000
  limit_alphabet: 6000
  normalizers:
    - NFC
    # Stripping accents would take Hangul syllables apart, and spacing out Hanja cannot be undone.
    - {type: BertNormalizer, lowercase: false, strip_accents: false, handle_chinese_chars: false}
