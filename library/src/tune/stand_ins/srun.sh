#!/bin/sh
# Starts a step's tasks on this machine.
tasks=$ECOST_TASKS
output=
while [ $# -gt 0 ]; do
    option=$1
    case $option in
    --) shift && break ;;
    --*=*) value=${option#*=} option=${option%%=*} ;;
    -[ABcCdDeFGiJLmMnNopqrStTwx] | --mpi | --cpu[-_]bind | --jobid | --task-*log) shift && value=$1 ;;
    --*) case " $ECOST_OPTIONS " in *" ${option#--} "*) shift && value=$1 ;; esac ;;
    -?*) value=${option#-?} option=${option%"$value"} ;;
    *) break ;;
    esac
    shift
    case $option in
    -n | --ntasks) tasks=$value ;;
    -o | --output) output=$value ;;
    -D | --chdir) cd "$value" || exit ;;
    --multi-prog)
        echo "srun: ecost cannot run --multi-prog in a trial" >&2
        exit 1
        ;;
    esac
done
case $output in '' | none | all | *%*) ;; *) exec >"$output" ;; esac
export SLURM_NTASKS="$tasks" SLURM_NPROCS="$tasks"
if [ "$tasks" = 1 ]; then
    exec "$@"
fi

# Ranks need the launcher of the MPI that they were built with, where both are installed.
launcher=mpirun
if command -v mpirun.mpich >/dev/null && grep -qs 'libmpich\.so' "$(command -v "$1")"; then
    launcher=mpirun.mpich
fi
# shellcheck source=/dev/null
. "$ECOST_STAND_INS/find"
if real=$(ecost_find "$launcher"); then
    # shellcheck disable=SC2016
    number='rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; export SLURM_PROCID=$rank SLURM_LOCALID=$rank; exec "$@"'
    exec "$real" -n "$tasks" sh -c "$number" task "$@"
fi
rank=0
started=
while [ "$rank" -lt "$tasks" ]; do
    SLURM_PROCID=$rank SLURM_LOCALID=$rank "$@" &
    started="$started $!"
    rank=$((rank + 1))
done
status=0
for task in $started; do
    wait "$task" || status=$?
done
exit "$status"
