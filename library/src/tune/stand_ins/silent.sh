#!/bin/sh
# Stands in for a command that a trial must not run.
case "${0##*/} $*" in
'scontrol show hostname'*) echo localhost ;;
'sbatch '*--parsable*) echo 0 ;;
'sbatch '*) echo 'Submitted batch job 0' ;;
esac
