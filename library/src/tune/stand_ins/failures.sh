# shellcheck shell=bash
# A script goes on after its program has failed, and the trial would time the failure.
ecost_failed() {
    local program=${3%% *}
    # 141 is a writer whose reader has finished.
    [ "$1" != 141 ] || return 0
    case ${program##*/} in
    cat | cd | chmod | cmp | cp | diff | grep | head | kill | pkill | ln | ls | mkdir | mv | rm | rmdir) ;;
    '['* | '(('* | command | false | let | read | return | test | type | ulimit | unalias | which) ;;
    . | source | module | ml | conda | deactivate | nvidia-smi | seff | tail | *=*\$\(* | *=*\`*) ;;
    *)
        echo "$0: line $2: this command ended with status $1: $3" >&2
        exit "$1"
        ;;
    esac
}
trap 'ecost_failed "$?" "$LINENO" "$BASH_COMMAND"' ERR
