# shellcheck shell=sh
# Prints the real program that a stand-in hides. It is called in a subshell.
ecost_find() {
    IFS=:
    for folder in $PATH; do
        if [ "$folder" != "$ECOST_STAND_INS/bin" ] && [ -x "$folder/$1" ]; then
            echo "$folder/$1"
            return
        fi
    done
    return 1
}
