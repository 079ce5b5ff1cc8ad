# Adapts an earlier run to in-domain pairs. It stays near that run's model, and reports its scores before and after.
model:
  checkpoint: runs/ko2en
data:
  source_lang: ko
  target_lang: en
  train: domain.csv
  # To mix in general pairs, give a list. A weight says how often each pair is sampled.
  # train: [{path: domain.csv, weight: 3}, general.csv]
  # Named sets are scored apart, and the first picks the best checkpoint. Without any, one is split from domain.csv.
  # validation:
  #   domain: domain-dev.csv
  #   general: general-dev.csv
train:
  output_dir: runs/ko2en-domain
generate:
  num_beams: 4
wandb:
  project: graftmt
