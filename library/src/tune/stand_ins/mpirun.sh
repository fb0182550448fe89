#!/bin/sh
# Runs the real launcher with as many ranks as the job has tasks, unless it is told a number.
# shellcheck source=/dev/null
. "$ECOST_STAND_INS/find"
real=$(ecost_find "${0##*/}") || {
    echo "${0##*/}: command not found" >&2
    exit 127
}
# A count after the program's name is the program's own.
values=0
for word; do
    case $word in
    -n | -np | --n | --np | --np=* | -c | -configfile | --app) exec "$real" "$@" ;;
    -*mca | -genv | -env) values=2 ;;
    -*=*) values=0 ;;
    -*) values=1 ;;
    *)
        if [ "$values" = 0 ] || [ -x "$(command -v "$word")" ]; then
            break
        fi
        values=$((values - 1))
        ;;
    esac
done
exec "$real" -n "$ECOST_TASKS" "$@"
