"${launcher[@]}" -n "$SLURM_NTASKS" "$python" -m turbhpc.posthoc --study="$study" \
    --output="$run" "${options[@]}" -- "${paths[@]}"
