# BPE over characters, with its steps named so that they are easy to change. Each digit is a token.
#   graftmt tokenizer --config char-bpe.yaml --tokenizer.text='corpus/*.txt'
tokenizer:
  model: char_bpe
  output_dir: runs/tokenizers/char-bpe
  vocab_size: 32000
  limit_alphabet: 6000
  normalizers: [NFC]
  pre_tokenizer:
    - Metaspace
    - Punctuation
    - {type: Digits, individual_digits: true}
  decoder: Metaspace
