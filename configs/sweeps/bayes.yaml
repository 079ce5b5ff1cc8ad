# A Bayesian search that stops weak trials early. It runs either way:
#   graftmt sweep sweeps/bayes --data.train=pairs.csv
#   wandb sweep configs/sweeps/bayes.yaml, then wandb agent SWEEP_ID
name: bayes
project: graftmt
method: bayes
run_cap: 24
metric:
  name: eval/bleu
  goal: maximize
early_terminate:
  type: hyperband
  min_iter: 3  # the best half go on after their third evaluation, and again after their sixth
  eta: 2
parameters:
  train.learning_rate:
    distribution: log_uniform_values
    min: 2.0e-5
    max: 5.0e-4
  train.bridge_learning_rate:
    distribution: log_uniform_values
    min: 1.0e-4
    max: 2.0e-3
  train.label_smoothing_factor:
    values: [0.0, 0.1, 0.2]
  model.dropout:
    distribution: q_uniform
    min: 0.0
    max: 0.3
    q: 0.05
program: graftmt
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - train
  - --config=ko2en.yaml
  - --train.output_dir=runs/sweeps
  # Ten evaluations in every trial, so that trials are compared at the same point of their schedules.
  - --train.eval_strategy=steps
  - --train.eval_steps=0.1
  - ${args}
