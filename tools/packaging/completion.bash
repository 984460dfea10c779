# Bash completion for shufflefs. Commands and flags come from --help, so they are never out of date.

_shufflefs() {
    local program=$1 current=$2 choices=
    if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        return
    elif ((COMP_CWORD == 1)); then
        choices="$("$program" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p') --help --version"
    elif [[ $current == -* ]]; then
        choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -n 's/^  \(--[a-z0-9-]\+\).*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o bashdefault -o default -F _shufflefs shufflefs
