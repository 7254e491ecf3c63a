#!/bin/bash
# A sweep or an ablation as a job array, whose tasks take trials until none is left:
#   sbatch --array 1-8 configs/cluster/trials.sbatch sweep time_bins
#   sbatch --array 1-8 configs/cluster/trials.sbatch ablate gesture_table3 --splits 0 1 2
#   sbatch --gres gpu:2 configs/cluster/trials.sbatch sweep time_bins --trainer.devices 2
# The tasks meet in the folder under runs/, which needs a filesystem with working locks.
#SBATCH --job-name=kinespike-trials
#SBATCH --array=1-4
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

# SLURM requeues a pre-empted task itself; this does so before the time limit too.
trap 'scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"' USR1

# In SLURM 22.05 to 23.11, srun does not inherit the job's --cpus-per-task.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" kinespike "$@" &
wait $!
