#!/bin/bash
# One run on the GPUs of one node: sbatch configs/cluster/one_node.sbatch --config gait
# Submit from where kinespike is on the PATH. Keep --ntasks-per-node equal to the GPUs.
#SBATCH --job-name=kinespike
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

# SLURM requeues a pre-empted job itself; this does so before the time limit too.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1

# In SLURM 22.05 to 23.11, srun does not inherit --cpus-per-task.
srun --kill-on-bad-exit --cpus-per-task "${SLURM_CPUS_PER_TASK:-1}" kinespike fit \
  --trainer.default_root_dir "runs/slurm-$SLURM_JOB_ID" --ckpt_path last \
  --trainer.num_nodes "$SLURM_JOB_NUM_NODES" --trainer.devices "$SLURM_NTASKS_PER_NODE" \
  --trainer.enable_progress_bar false "$@" &
wait $!
