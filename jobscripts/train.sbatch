#!/bin/bash
# Training of closures on a GPU, from the samples of a finished run.
# From `turbhpc job train`. Arguments after the script's name go to turbhpc.
#SBATCH --job-name=turbhpc-train
#SBATCH --output=%x-%j.out
#SBATCH --time=02:00:00
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --gres=gpu:1
#SBATCH --mem=16G

set -e
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMEXPR_MAX_THREADS=1

run=run
python=python
options=("$@")

# At the time limit, training keeps its best weights so far.
srun -n 1 -c "$SLURM_CPUS_PER_TASK" "$python" -m turbhpc closure train --set=closure.device=cuda \
    --set=closure.threads="$SLURM_CPUS_PER_TASK" "${options[@]}" -- "$run"
