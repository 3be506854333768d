# At the time limit, training keeps its best weights so far.
srun -n 1 -c "$SLURM_CPUS_PER_TASK" "$python" -m turbhpc closure train --set=closure.device=cuda \
    --set=closure.threads="$SLURM_CPUS_PER_TASK" "${options[@]}" -- "$run"
