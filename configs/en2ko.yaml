# English to Korean from openly licensed parts (Apache-2.0). This tokenizer restores Korean spacing.
model:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  decoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  decoder_layers: 9
  frozen_decoder_layers: 0
data:
  source_lang: en
  target_lang: ko
  train: starter  # a small model-written corpus that ships with the package
train:
  output_dir: runs/en2ko
  # This decoder was never a language model, so it has more to learn than GPT-2.
  num_train_epochs: 8
  learning_rate: 6.0e-4
  bridge_learning_rate: 1.5e-3
generate:
  num_beams: 4
wandb:
  project: graftmt
