#!/bin/bash
# A Fortran simulation, analysed through ADIOS2 while it runs.
# From `turbhpc job stream`. Arguments after the script's name go to turbhpc.
#SBATCH --job-name=turbhpc-stream
#SBATCH --output=%x-%j.out
#SBATCH --time=24:00:00
#SBATCH --nodes=1
#SBATCH --ntasks=40
#SBATCH --mem-per-cpu=2G

set -e
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMEXPR_MAX_THREADS=1

study=stellarbox
run=run
writer=(./example)
readers_per_node=4
python=python
launcher=(srun)
options=("$@")

# Two steps side by side, so that the simulation goes on if the analysis dies.
export SLURM_EXACT=1 SLURM_DISTRIBUTION=cyclic
readers=$((readers_per_node * SLURM_JOB_NUM_NODES))
if (( readers >= SLURM_NTASKS )); then
    echo "$readers readers leave none of the $SLURM_NTASKS ranks for the writer." >&2
    exit 2
fi
"${launcher[@]}" -n "$readers" "$python" -m turbhpc.insitu "$study" --output="$run" \
    "${options[@]}" &
reader=$!
status=0
"${launcher[@]}" -n "$((SLURM_NTASKS - readers))" "${writer[@]}" || status=$?
wait "$reader"  # Even after a crash, it has what it read to save.
exit "$status"
