# Korean to English with KoBERT. Its tokenizer is rebuilt from its own files, so no remote code runs.
model:
  encoder: monologg/kobert  # monologg/distilkobert has 3 layers in place of 12, and the same tokenizer
  decoder: distilbert/distilgpt2
data:
  source_lang: ko
  target_lang: en
  train: starter  # a small model-written corpus that ships with the package
train:
  output_dir: runs/ko2en-kobert
generate:
  num_beams: 4
wandb:
  project: graftmt
