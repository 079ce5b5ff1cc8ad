# English to Korean from openly licensed parts (Apache-2.0). This tokenizer restores Korean spacing.
model:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  decoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
data:
  source_lang: en
  target_lang: ko
  train: starter  # a small model-written corpus that ships with the package
train:
  output_dir: runs/en2ko
generate:
  num_beams: 4
wandb:
  project: graftmt
