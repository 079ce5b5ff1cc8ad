# Several machines that share a file system. On each of them, with its own --machine_rank:
# accelerate launch --config_file configs/accelerate/multi-node.yaml \
#     --main_process_ip ADDRESS_OF_MACHINE_0 --machine_rank 0 train.py --config ko2en.yaml
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16  # over all machines
main_process_port: 29500
rdzv_backend: static
same_network: true
use_cpu: false
