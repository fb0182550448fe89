#!/bin/bash
#SBATCH --job-name=melt
#SBATCH --ntasks=2
#SBATCH -t 12:00:00    # a guess
#SBATCH --mem-per-cpu=2G

export OMP_NUM_THREADS=1
mpirun lmp -in melt.in
