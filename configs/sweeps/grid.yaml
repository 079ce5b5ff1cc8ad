# Every combination of a few values, each trained to its end. It runs either way:
#   graftmt sweep sweeps/grid --data.train=pairs.csv
#   wandb sweep configs/sweeps/grid.yaml, then wandb agent SWEEP_ID
name: grid
project: graftmt
method: grid
metric:
  name: eval/bleu
  goal: maximize
parameters:
  train.learning_rate:
    values: [5.0e-5, 1.0e-4, 2.0e-4]
  model:  # a section may be nested, in place of dotted names
    parameters:
      freeze_embeddings:
        values: [true, false]
program: graftmt
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - train
  - --config=ko2en.yaml
  - --train.output_dir=runs/sweeps
  - ${args}
