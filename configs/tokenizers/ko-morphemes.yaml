# A Korean Unigram tokenizer whose tokens respect morphemes, with every setting explained.
#   graftmt tokenizer --config ko-morphemes.yaml --tokenizer.text='corpus/*.ko'
#   graftmt tokenizer --config ko-morphemes.yaml --data.train=pairs.csv --tokenizer.side=source
tokenizer:
  model: unigram              # wordpiece, byte_bpe, char_bpe or unigram
  output_dir: runs/tokenizers/ko-morphemes
  text: []                    # files or globs, one sentence a line
  side: null                  # source, target or both: the side of data.train to learn from
  vocab_size: 16000           # the most tokens, special ones included
  sample_rate: 1.0            # the share of lines to learn from
  seed: 0                     # of that sample, and of the held-out lines
  morphemes: true             # learn no token that spans two morphemes
  num_workers: auto           # mecab processes; auto is one for each core
  normalizers: [NFC]          # classes of the `tokenizers` library, by name or as {type: NAME, argument: value}
  pre_tokenizer: auto         # the same; auto suits the model and loses no spacing
  decoder: auto
  special_tokens: {}          # pad, unk, bos, eos, mask, and a list of extra ones
  held_out: []                # text for the report; by default, lines kept out of training
  compare_with: []            # existing tokenizers to report on too
  sample: 나는 어제 친구들과 학교에서 한국어를 공부했습니다.

data:                         # read only when data.train is set; columns and encoding apply too
  source_lang: ko
  target_lang: en
