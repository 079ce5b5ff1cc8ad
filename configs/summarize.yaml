# Summaries, from a folder with train.source and train.target, and optionally val.* and test.*.
model:
  checkpoint: google-t5/t5-small  # gets the prefix "summarize: "; a BART checkpoint works too
data:
  source_lang: en
  target_lang: en
  train: summaries
  max_source_tokens: 1024
  max_target_tokens: 56
  overlong: truncate
train:
  output_dir: runs/summarize
  metrics: [rouge]
generate:
  num_beams: 4
  no_repeat_ngram_size: 3
  renormalize_logits: true  # without it, CTranslate2 cannot ban repeats, and translating is several times slower
wandb:
  project: graftmt
