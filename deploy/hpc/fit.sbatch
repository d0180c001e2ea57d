#!/bin/sh
# Usage, with dfcm on the PATH: sbatch fit.sbatch DATA -c 8 -o DIR [--jobs N]
# This job holds the client and the scheduler, and submits the workers as jobs of their own.
#SBATCH --job-name=dfcm
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=04:00:00

exec dfcm fit --cluster slurm "$@"
