#!/bin/bash
# A run that outlives time limits and pre-emption. On the login node, with the same arguments for both:
#
#     graftmt prepare --config ko2en.yaml --data.train=pairs.csv
#     sbatch scripts/slurm.sbatch --config ko2en.yaml --data.train=pairs.csv
#
#SBATCH --job-name=graftmt
#SBATCH --nodes=1
# One task for each GPU.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# A warning to this script, this many seconds before the time limit: enough for one evaluation and one save.
#SBATCH --signal=B:USR1@600

set -u

# Remove these two if the compute nodes reach the internet.
export HF_HUB_OFFLINE=1
export WANDB_MODE=${WANDB_MODE:-offline}

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}

out_of_time=0
trap 'out_of_time=1; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

# srun starts the processes itself, since a launcher in between would kill them seconds after the signal.
srun --kill-on-bad-exit=1 --wait=0 bash -c '
    export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS
    exec graftmt train "$@"' graftmt "$@" &
# The warning ends the first wait early.
wait $!
status=$?
if ((out_of_time)); then
    wait $!
    status=$?
fi

# 143 alone proves nothing: when one task fails, srun ends the others with SIGTERM, and reports that.
if ((out_of_time && status == 143)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
