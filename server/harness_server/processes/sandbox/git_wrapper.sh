#!/bin/sh
# Runs git in a sandbox that hides some of a repository's files. git_wrapper.py writes the lists.
#
# Git works on a copy of the index in which those files are marked skip-worktree, so it takes them to be
# unchanged. The marks never reach the real index, where they would keep the user's own edits out of commits.
lists=${0%/*}/..
IFS= read -r git <"$lists/git"

# Prints the subcommand, then the top and the git folder of the repository that options such as -C lead to.
locate() {
    left=$# option= command=
    while [ "$left" -gt 0 ]; do
        case $command:$option:$1 in
        :-C:* | :-c:* | :--git-dir:* | :--work-tree:* | :--namespace:*) set -- "$@" "$1"; option= ;;
        :*:-*) set -- "$@" "$1"; option=$1 ;;
        :*) command=$1 ;;
        esac
        shift
        left=$((left - 1))
    done
    printf '%s\n' "$command"
    [ -z "$command" ] || "$git" "$@" rev-parse --show-toplevel --absolute-git-dir 2>/dev/null
}

# Sets `list` to the path prefix of the lists for the repository at `top`. Fails if it has no hidden files.
find_list() {
    for file in "$lists"/*.top; do
        IFS= read -r listed <"$file"
        [ "$listed" = "$top" ] && list=${file%.top} && return
    done
    return 1
}

# Prints the hidden files in the index that are marked skip-worktree (S), or are not (H).
tagged() {
    "$git" -C "$top" -c core.quotePath ls-files -t --cached --ignored --exclude-from="$list.exclude" |
        sed -n "s/^$1 //p"
}

mark() {
    "$git" -C "$top" -c core.hooksPath=/dev/null update-index "$1" --stdin
}

# Writes a copy of the user's file for a git setting, with one of our lists appended.
extend() {
    own=$("$git" -C "$top" config --path "$1") || own=${XDG_CONFIG_HOME:-$HOME/.config}/git/$2
    { (cd "$top" && cat "$own") 2>/dev/null; echo; cat "$3"; } >"$scratch/$2"
}

# A line such as `*.py diff=python` in .gitattributes overrides core.attributesFile, but not info/attributes.
# So a command that only reads gets a git folder of links, in which that file has our list added.
override_attributes() {
    common=$("$git" --git-dir="$git_dir" rev-parse --git-common-dir) &&
        mkdir "$scratch/common" && ln -s "$common"/* "$scratch/common" &&
        rm -f "$scratch/common/info" && mkdir "$scratch/common/info" || exit
    ln -s "$common"/info/* "$scratch/common/info" && rm -f "$scratch/common/info/attributes" || exit
    { cat "$common/info/attributes" 2>/dev/null; echo; cat "$list.attributes"; } >"$scratch/common/info/attributes"
    export GIT_COMMON_DIR="$scratch/common"
}

refuse() {
    echo "git: $1: Permission denied" >&2
    exit 128
}

refuse_to_check_out() {
    copied=$(tagged '[HS]' | head -n 1)
    [ -z "$copied" ] || refuse "this would copy $copied"
}

{
    IFS= read -r command
    IFS= read -r top
    IFS= read -r git_dir
} <<END
$(locate "$@")
END

if [ "$command" = clone ]; then
    for word; do
        source=${word#file://}
        top=$(CDPATH= cd -- "${source%/.git}" 2>/dev/null && pwd -P) && find_list && refuse_to_check_out
    done
    exec "$git" "$@"
fi
find_list || exec "$git" "$@"

case $command in
checkout-index) refuse_to_check_out ;;
worktree)
    case " $* " in *" worktree add "*) refuse_to_check_out ;; esac
    exec "$git" "$@"
    ;;
# These work on other repositories or run other programs, which must not inherit the index.
init | submodule | config) exec "$git" "$@" ;;
bisect) case " $* " in *" bisect run "*) exec "$git" "$@" ;; esac ;;
show | cat-file | diff | grep | blame | annotate)
    for word; do
        case $command:$word in
        blame:* | annotate:* | *:*:*) path=${word##*:} ;;
        *) continue ;;
        esac
        while IFS= read -r name; do
            case ${path#./}/ in "$name"/*) refuse "$path" ;; esac
        done <"$list.names"
    done
    ;;
esac

scratch=$(mktemp -d) || exit
lock=
trap 'rm -rf "$scratch" ${lock:+"$lock"}' EXIT
# Git gets the signal too. What it has done by then must still reach the real index.
trap : INT TERM HUP

extend core.excludesFile ignore "$list.exclude"
extend core.attributesFile attributes "$list.attributes"
set -- -c "core.excludesFile=$scratch/ignore" -c "core.attributesFile=$scratch/attributes" "$@"
case $command in
log | show | diff | diff-* | grep | whatchanged | format-patch) override_attributes ;;
esac

tagged H >"$scratch/marked"
if [ ! -s "$scratch/marked" ] || [ -n "${GIT_INDEX_FILE-}" ]; then
    "$git" "$@"
    exit
fi
case $command in
# These change nothing in the index that has to be kept.
status | diff | diff-* | log | show | show-* | grep | blame | describe | shortlog | archive | cat-file) ;;
ls-* | rev-* | branch | tag | remote | reflog | for-each-ref | merge-base | check-* | fetch | push) ;;
*)
    if ! (set -C && true >"$git_dir/index.lock") 2>/dev/null; then
        # Git cannot lock the index either, and says why if it needs to.
        "$git" "$@"
        exit
    fi
    lock=$git_dir/index.lock
    ;;
esac
cp -p "$git_dir/index" "$scratch/index" || exit
export GIT_INDEX_FILE="$scratch/index"
mark --skip-worktree <"$scratch/marked" || exit

"$git" "$@"
status=$?
if [ -n "$lock" ]; then
    tagged S | grep -Fxf "$scratch/marked" | mark --no-skip-worktree &&
        cp -p "$scratch/index" "$lock" && mv -f "$lock" "$git_dir/index" || exit
    lock=
fi
exit "$status"
