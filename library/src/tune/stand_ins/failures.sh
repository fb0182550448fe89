# shellcheck shell=bash
# A script goes on after its program has failed, and the trial would time the failure.
ecost_failed() {
    local program=${3%% *} what="this command" log='(>|^tee( -a)?) *([^ >&]+)'
    # 141 is a writer whose reader has finished.
    [ "$1" != 141 ] || return 0
    case ${program##*/} in
    cat | cd | chmod | cmp | cp | diff | grep | head | kill | pkill | ln | ls | mkdir | mv | rm | rmdir) return 0 ;;
    '['* | '(('* | command | false | let | read | return | test | type | ulimit | unalias | which) return 0 ;;
    . | source | module | ml | conda | deactivate | nvidia-smi | seff | tail | *=*\$\(* | *=*\`*) return 0 ;;
    tee) what="the pipeline that ends in this command" ;;
    esac
    if [[ $3 =~ $log ]] && [ -f "${BASH_REMATCH[3]}" ]; then
        tail -n 8 "${BASH_REMATCH[3]}" >&2
    fi
    echo "$0: line $2: $what ended with status $1: $3" >&2
    exit "$1"
}
trap 'ecost_failed "$?" "$LINENO" "$BASH_COMMAND"' ERR

# A bare `wait` succeeds whatever became of the jobs. One that the script has killed is no failure.
wait() {
    local job status
    [ $# = 0 ] || { builtin wait "$@"; return; }
    for job in $(jobs -p); do
        builtin wait "$job" || {
            status=$?
            case $status in 127 | 130 | 141 | 143) continue ;; esac
            echo "$0: line ${BASH_LINENO[0]}: a job in the background ended with status $status" >&2
            exit "$status"
        }
    done
}
