# T5 on WMT17, German to English. For English to German, swap the two languages; the task prefix follows them.
# A Marian, BART, M2M100 or NLLB checkpoint works here too.
model:
  checkpoint: google-t5/t5-small
  weights: pretrained  # `random` trains the same architecture from nothing
  prefix: auto  # "translate German to English: "
data:
  source_lang: de
  target_lang: en
  train: wmt/wmt17  # a hub data set, which has its own validation and test sets
  max_source_tokens: 128
  max_target_tokens: 128
  overlong: drop
train:
  output_dir: runs/wmt17-t5
  anchor_strength: 0  # there is no earlier skill to guard
generate:
  num_beams: 4
  length_penalty: 0.6
wandb:
  project: graftmt
