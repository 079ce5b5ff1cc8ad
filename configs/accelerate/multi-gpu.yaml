# Several GPUs in one machine, each with its own copy of the model.
# accelerate launch --config_file configs/accelerate/multi-gpu.yaml --num_processes 4 train.py --config ko2en.yaml
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 2
use_cpu: false
