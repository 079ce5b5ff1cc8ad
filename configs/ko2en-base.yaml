# Korean to English for a GPU and 100,000 pairs or more: a larger encoder and decoder, and every weight trained.
model:
  encoder: FacebookAI/xlm-roberta-base
  decoder: openai-community/gpt2
  encoder_layers: null  # all of them
  freeze_embeddings: false
  frozen_encoder_layers: 0
  frozen_decoder_layers: 0
data:
  source_lang: ko
  target_lang: en
  train: pairs.csv
train:
  output_dir: runs/ko2en-base
  restricted_softmax: false
generate:
  num_beams: 4
wandb:
  project: graftmt
