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
