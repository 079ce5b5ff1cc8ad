# English to Korean with KoGPT2. Its licence (CC BY-NC-SA 4.0) is non-commercial, and so is a model trained from it.
# en2ko.yaml uses openly licensed parts.
model:
  encoder: distilbert/distilbert-base-uncased
  decoder: skt/kogpt2-base-v2
data:
  source_lang: en
  target_lang: ko
  train: pairs.csv  # such as a cp949 CSV of `id, Korean, English`; the encoding and the columns are detected
train:
  output_dir: runs/en2ko-kogpt2
generate:
  num_beams: 4
wandb:
  project: graftmt
