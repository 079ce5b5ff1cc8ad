# A second stage on in-domain pairs. It starts from the first run's best model, and the bridge is not refitted.
model:
  checkpoint: runs/ko2en
data:
  source_lang: ko
  target_lang: en
  train:
    - {path: domain.csv, weight: 3}  # each of these pairs is sampled three times as often
    - general.csv  # some of the first stage's pairs, so that they are not forgotten
  # Named sets are scored apart, and the first picks the best checkpoint. Without any, one is split from domain.csv.
  # validation:
  #   domain: domain-dev.csv
  #   general: general-dev.csv
train:
  output_dir: runs/ko2en-domain
  learning_rate: 5.0e-5
  restricted_softmax: false
generate:
  num_beams: 4
wandb:
  project: graftmt
