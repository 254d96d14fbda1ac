#!/usr/bin/env bash
# Runs a program under h5repro in a Slurm job:
#
#   sbatch --nodes=8 --ntasks-per-node=32 --time=6:00:00 h5repro.sbatch ./app input.nml
#
#SBATCH --job-name=h5repro
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=30
# Two minutes before the limit, h5repro is told to collect what there is. B: spares the ranks the signal.
#SBATCH --signal=B:USR1@120

# module load hdf5 gdb

# With exec, h5repro is the batch script, and gets the signal. The run directory must be on a file system
# that every node has.
exec h5repro run -n "$SLURM_NTASKS" --stall 10m --out "h5repro-$SLURM_JOB_ID" -- "$@"
