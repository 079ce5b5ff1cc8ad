# Fine-tunes a ready-made translator, to compare a graft with on the same data.
model:
  checkpoint: Helsinki-NLP/opus-mt-ko-en
data:
  source_lang: ko
  target_lang: en
  train: starter  # a small model-written corpus that ships with the package
train:
  output_dir: runs/ko2en-finetune
  learning_rate: 5.0e-5
generate:
  num_beams: 4
wandb:
  project: graftmt
