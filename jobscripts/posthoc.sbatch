#!/bin/bash
# Analysis of archived data.
# From `turbhpc job posthoc`. Arguments after the script's name go to turbhpc.
#SBATCH --job-name=turbhpc-posthoc
#SBATCH --output=%x-%j.out
#SBATCH --time=02:00:00
#SBATCH --nodes=1
#SBATCH --ntasks=40

set -e
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMEXPR_MAX_THREADS=1

study=demo
run=run
paths=(snapshots)
python=python
launcher=(srun)
options=("$@")

"${launcher[@]}" -n "$SLURM_NTASKS" "$python" -m turbhpc.posthoc --study="$study" \
    --output="$run" "${options[@]}" -- "${paths[@]}"
