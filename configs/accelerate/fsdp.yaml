# Weights, gradients and optimiser state divided among GPUs, for a model that is too large to train on one.
# accelerate launch --config_file configs/accelerate/fsdp.yaml --num_processes 4 train.py --config ko2en-base.yaml
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_processes: 2
use_cpu: false
fsdp_config:
  fsdp_version: 2
  fsdp_state_dict_type: FULL_STATE_DICT  # so that every checkpoint is an ordinary Hugging Face folder
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true  # false is faster, and takes more memory
  fsdp_offload_params: false
  fsdp_cpu_ram_efficient_loading: false
