# shellcheck shell=bash
# Bash completion for the programs of hcomm-nic. It reads their --help, so it knows every option.
_hcomm_nic() {
    local word=${COMP_WORDS[COMP_CWORD]} program=("$1") choices=

    if [[ ${1##*/} == hcomm-monitor || ${1##*/} == hcomm-mock ]] && ((COMP_CWORD > 1)); then
        [[ ${COMP_WORDS[1]} != -* ]] && program+=("${COMP_WORDS[1]}")
    fi
    if [[ $word == -* ]]; then
        choices=$("${program[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z0-9_-]*' | sort -u)
    elif ((COMP_CWORD == 1)) && [[ ${1##*/} == hcomm-monitor ]]; then
        choices=$("$1" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')
    elif ((COMP_CWORD == 1)) && [[ ${1##*/} == hcomm-mock ]]; then
        choices=run
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --test ]]; then
        choices=$("$1" --help 2>/dev/null | grep -oE '\b[a-z]+_(lat|bw)\b' | sort -u)
    elif [[ ${#program[@]} == 2 && ${COMP_WORDS[COMP_CWORD - 1]} != -* ]]; then
        # A command's own words are the alternatives in its usage line.
        choices=$("${program[@]}" --help 2>/dev/null | head -n 1 | grep -oE '[a-z]+(\|[a-z]+)+' | tr '|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _hcomm_nic "${BASH_SOURCE[0]##*/}"
