# GPT-2's kind of tokenizer. It has no unknown text, so it is the safest for the target side.
#   graftmt tokenizer --config byte-bpe.yaml --tokenizer.text='corpus/*.txt'
tokenizer:
  model: byte_bpe
  output_dir: runs/tokenizers/byte-bpe
  vocab_size: 32000
