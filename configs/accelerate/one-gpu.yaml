# accelerate launch --config_file configs/accelerate/one-gpu.yaml train.py --config ko2en.yaml
# The precision is chosen at the start of a run: bf16 where the card has it, else fp16.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
use_cpu: false
