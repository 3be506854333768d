#!/bin/bash
# A built-in simulation on ten nodes, by default the convection paper's 3D one.
# From `turbhpc job rb3d`. Arguments after the script's name go to turbhpc.
#SBATCH --job-name=turbhpc-rb3d
#SBATCH --output=%x-%j.out
#SBATCH --time=24:00:00
#SBATCH --nodes=10
#SBATCH --ntasks=400
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

set -e
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMEXPR_MAX_THREADS=1

study=rb3d
run=rb3d-run
most_requeues=50
python=python
launcher=(srun)
options=("$@")

# SLURM sends USR1 before the time limit. The run then writes a checkpoint and exits, and the job
# goes back in the queue. scancel ends this shell too, so a cancelled job is not requeued.
"${launcher[@]}" -n "$SLURM_NTASKS" "$python" -m turbhpc.insitu "$study" --output="$run" \
    --set=resume=auto "${options[@]}" &
step=$!
trap 'kill -USR1 "$step" || true' USR1
while kill -0 "$step" 2>/dev/null; do wait "$step" || true; done
wait "$step"

if grep -q '^ "status": "interrupted"' -- "$run/summary.json"; then
    if (( ${SLURM_RESTART_COUNT:-0} >= most_requeues )); then
        echo "Requeued $most_requeues times already. Submit it again to go on." >&2
        exit 1
    fi
    # The bare number of an array's last task would name the whole array.
    task=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
    scontrol requeue "${task:-$SLURM_JOB_ID}"
fi
