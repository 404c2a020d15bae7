# shellcheck shell=bash
# Source this after setting defaults: `--foo-bar value` then sets foo_bar, as in Kaldi.
# It takes the leading options and leaves the rest in "$@". Values are never evaluated.
# An option that names no variable is an error, unless the script has a function take_other_option.

_options_fail() {
    printf '%s: %s\n' "$0" "$1" >&2
    exit 1
}

# Config files come first, so that the command line wins wherever they stand.
_options_previous=
for _options_word in "$@"; do
    if [ "$_options_previous" = --config ]; then
        if [ ! -r "$_options_word" ] || [ -d "$_options_word" ]; then
            _options_fail "cannot read the config file '$_options_word'"
        fi
        [[ $_options_word == */* ]] || _options_word=./$_options_word # or bash searches PATH
        # shellcheck source=/dev/null
        . "$_options_word"
    fi
    _options_previous=$_options_word
done

while [ $# -gt 0 ]; do
    case $1 in
        --help | -h)
            printf '%b\n' "${help_message:-No help found.}" >&2
            exit 0
            ;;
        --*=*) _options_fail "write options as '--name value', not '$1'" ;;
        --*) ;;
        *) break ;;
    esac
    _options_name=${1#--}
    _options_name=${_options_name//-/_}
    [[ $_options_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || _options_fail "invalid option $1"
    if [ -z "${!_options_name+defined}" ] && [ "$1" != --config ]; then
        { declare -F take_other_option >/dev/null && [ $# -ge 2 ]; } || _options_fail "invalid option $1"
        take_other_option "$1" "$2"
        shift 2
        continue
    fi
    [ $# -ge 2 ] || _options_fail "option $1 needs a value"
    if [[ ${!_options_name:-} =~ ^(true|false)$ && ! $2 =~ ^(true|false)$ ]]; then
        _options_fail "option $1 takes true or false, not '$2'"
    fi
    printf -v "$_options_name" %s "$2"
    shift 2
done

if [ -n "${cmd+defined}" ] && [ -z "$cmd" ]; then
    _options_fail "--cmd is empty; has cmd.sh been sourced?"
fi
unset -v _options_previous _options_word _options_name
unset -f _options_fail
