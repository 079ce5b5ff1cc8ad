# Korean to English. Set data.train to your own pairs; the rest follows the run's length and your device.
model:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  decoder: distilbert/distilgpt2
data:
  source_lang: ko
  target_lang: en
  train: starter  # a small model-written corpus that ships with the package
train:
  output_dir: runs/ko2en
generate:
  num_beams: 4
wandb:
  project: graftmt
