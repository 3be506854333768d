rayleigh=${rayleighs[SLURM_ARRAY_TASK_ID]}
run=$run/R$rayleigh
options+=("--set=case.rayleigh=$rayleigh")
