#!/bin/sh
# The `git` of sandboxed commands. git_wrapper.py installs it, and lists the protected files.
#
# Git carries on when it cannot write a file or its config, and leaves half a switch or merge. So this refuses
# beforehand what would change a protected file, and has everyday commands do without the config.
set -f
search=:$PATH: git=
IFS=:
for folder in ${search##*:"${0%/*}":}; do
    [ -f "$folder/git" ] && [ -x "$folder/git" ] && git=$folder/git && break
done
: "${git:?is not on PATH}"
# Build tools such as CMake remember this path, and may run it outside the sandbox.
[ -f "${HARNESS_PROTECTED-}" ] || exec "$git" "$@"
[ "${GIT_EXEC_PATH-}" != "${0%/*}" ] || unset GIT_EXEC_PATH

command= count=0 skip=
for word; do
    case $skip:$word in
    :-C | :-c | :--git-dir | :--work-tree | :--namespace | :--config-env) skip=1 ;;
    :-* | 1:*) skip= ;;
    *) command=$word && break ;;
    esac
    count=$((count + 1))
done
case $command in
'' | status | diff | diff-* | log | show | show-* | add | commit | grep | blame | describe | config | fetch | push | \
    clone | tag | rev-* | ls-* | cat-file | for-each-ref | merge-base | symbolic-ref | check-* | *--*)
    exec "$git" "$@"
    ;;
esac

newline='
'
IFS=$newline
# Git's own options, such as -C, quoted for `eval`.
options=
while [ "$count" -gt 0 ]; do
    options="$options '$(printf '%s\n' "$1" | sed "s/'/'\\\\''/g")'"
    shift
    count=$((count - 1))
done
shift

run() { eval '"$git"' "$options" '"$@"'; }
finish() { eval 'exec "$git"' "$options" '"$@"'; }
ask() { run "$@" 2>/dev/null </dev/null; }
is_commit() { ask rev-parse -q --verify "$1^{tree}" >/dev/null; }
is_on() { [ "$(ask config --bool "$1")" = true ]; }

has() {
    for flag; do
        case $newline$flags in *"$newline$flag$newline"* | *"$newline$flag="*) return 0 ;; esac
    done
    return 1
}

# Sorts the arguments into `flags`, `words` and the `paths` after `--`. $1 lists the options that take a value.
parse() {
    valued=" $1 " flags= words= paths= option= dashes=
    shift
    for word; do
        if [ -n "$dashes" ]; then
            paths=$paths$word$newline
        elif [ -n "$option" ]; then
            flags=$flags$option=$word$newline option=
        else
            case $word in
            --) dashes=1 ;;
            -) words=$words@{-1}$newline ;;
            --*) case $valued in *" $word "*) option=$word ;; *) flags=$flags$word$newline ;; esac ;;
            -*) parse_letters "${word#-}" ;;
            *) words=$words$word$newline ;;
            esac
        fi
    done
}

parse_letters() {
    [ -n "$1" ] || return 0
    set -- "-${1%"${1#?}"}" "${1#?}"
    case $valued in
    *" $1 "*) if [ -n "$2" ]; then flags=$flags$1=$2$newline; else option=$1; fi ;;
    *) flags=$flags$1$newline && parse_letters "$2" ;;
    esac
}

value_of() { printf %s "$flags" | sed -n "s/^$1=//p"; }

# Prints the protected files among those that a git command lists.
protected() {
    subcommand=$1
    shift
    case $subcommand in
    ls-files) ask ls-files -z --full-name "$@" ;;
    diff) ask diff -z --name-only --no-renames --no-relative "$@" ;;
    log) ask log -z --name-only --no-renames --no-relative --format= "$@" ;;
    apply) run -C "$top" apply -z --numstat 2>/dev/null | tr '\0' '\n' | cut -f 3- ;;
    esac | tr '\0' '\n' | TOP=$top awk '
        NR == FNR { listed[$0]; next }
        { for (path = ENVIRON["TOP"] "/" $0; path != ""; sub("/[^/]*$", "", path)) if (path in listed) { print; next } }
    ' "$HARNESS_PROTECTED" -
}

no_config="this would write git's config, which the sandbox keeps read-only."

refuse() {
    echo "git: $1 Nothing was changed. ${2:-To do it anyway, run this one git command with sandbox: false.}" >&2
    exit 128
}

refuse_if_any() {
    [ -z "$1" ] || refuse "this $command would change ${1%%"$newline"*}, which the sandbox protects." "${2-}"
}

check() { refuse_if_any "$(protected "$@")"; }

check_stash() {
    more= found=$(protected diff "$head" -- "$@")
    has -u --include-untracked && more=" -u" found=${found:-$(protected ls-files -o --exclude-standard -- "${@:-:/}")}
    has -a --all && more=" -a" found=${found:-$(protected ls-files -o -- "${@:-:/}")}
    refuse_if_any "$found" "Leave it out, with: git stash push$more -- :/ ':(top,exclude)${found%%"$newline"*}'"
}

check_autostash() {
    if has --autostash || { ! has --no-autostash && is_on "$command.autoStash"; }; then
        check diff "$head" --
    fi
}

check_checkout() {
    set -- $words
    target=${1:-$head}
    if [ $# -gt 0 ] && ! is_commit "$1"; then
        # Git takes an unknown name for a remote's branch.
        target=$(ask for-each-ref --count=1 --format='%(refname)' "refs/remotes/*/$1")
        [ -z "$target" ] || from_remote=1
    fi
    [ $# -eq 0 ] || [ -z "$target" ] || shift
    if [ -n "$*$paths" ]; then
        [ -n "$words" ] || target=
        # Files that the commit lacks stay as they are.
        check diff --diff-filter=a $target -- "$@" $paths
    elif [ "$command" = switch ] && has --orphan; then
        check diff "$head" "$empty" --
    elif has -f --force --discard-changes; then
        check diff "$target" --
    else
        check diff "$head" "$target" --
    fi
}

check_rebase() {
    if has --abort --continue --skip; then
        for state in rebase-merge rebase-apply; do
            state=$(ask rev-parse --path-format=absolute --git-path "$state")
            [ -f "$state/orig-head" ] && read -r original <"$state/orig-head" || continue
            has --abort && check diff "$original" --
            has --abort || check log --no-walk $(sed -n 's/^[a-z]* \([0-9a-f]\{7,\}\) .*/\1/p' "$state/git-rebase-todo") "$empty" --
        done 2>/dev/null
        return
    fi
    has --quit --edit-todo --show-current-patch && return
    check_autostash
    has --root && set -- "$empty" $words || set -- $words
    upstream=${1:-@{upstream\}} branch=${2:-HEAD} onto=$(value_of --onto)
    check diff "$head" "$branch" --
    # A branch that is up to date stays as it is.
    [ -z "$flags" ] && ask merge-base --is-ancestor "$upstream" "$branch" && return
    has --root && check log "$branch" -- || check log "$upstream..$branch" --
    case $onto in *...*) onto=$(ask merge-base "${onto%...*}" "${onto#*...}") ;; esac
    has --keep-base || check diff "$head" "${onto:-$upstream}" --
}

# `submodule update` would write the config of the project and of each submodule.
update_submodules() (
    cd "$1" && shift && options= top=$(pwd -P) || exit
    for entry in $(ask -c core.quotePath=false ls-files --stage | grep '^160000'); do
        path=${entry#*	} commit=${entry#* } && commit=${commit%% *}
        if [ -e "$path/.git" ]; then
            ask -C "$path" cat-file -e "$commit" || run -C "$path" fetch -q || exit
            [ "$(ask -C "$path" rev-parse HEAD)" = "$commit" ] || "$0" -C "$path" checkout -q --detach "$commit" || exit
        else
            key=$(ask config -f .gitmodules --name-only --fixed-value --get-regexp '\.path$' "$path")
            key=${key%.path}.url
            if ! url=$(ask config "$key"); then
                has --init && url=$(ask config -f .gitmodules "$key") || continue
                case $url in ./* | ../*) url=$(resolve_url "$(ask config remote.origin.url || pwd -P)" "$url") ;; esac
            fi
            run -c "$key=$url" -c "${key%.url}.active=true" submodule update -- "$path" || exit
        fi
        ! has --recursive || update_submodules "$path" || exit
    done
)

resolve_url() {
    case $2 in
    ./*) resolve_url "$1" "${2#./}" ;;
    ../*) set -- "${1%/}" "$2" && resolve_url "${1%/*}" "${2#../}" ;;
    *) printf '%s/%s\n' "$1" "$2" ;;
    esac
}

# The sandbox has made the config and hooks of the project's repository already, and only the rest is missing.
if [ "$command" = init ]; then
    parse '-b --initial-branch --template' "$@"
    # An alias finds the folder that options such as -C lead to.
    target=$(ask -c 'alias.here=!cd "./$GIT_PREFIX" && pwd -P' here)
    case $words in /*) target=${words%"$newline"} ;; ?*) target=$target/${words%"$newline"} ;; esac
    target=$target/.git
    if [ -f "$target/config" ] && [ ! -w "$target/config" ] && ! has --bare --separate-git-dir --shared; then
        said="Reinitialized existing"
        if [ ! -e "$target/HEAD" ]; then
            model=$(mktemp -d) && trap 'rm -rf "$model"' EXIT && run init -q $(printf %s "$flags" | sed 's/^-b=/-b/') "$model" || exit
            grep -q 'repositoryformatversion = 0' "$model/.git/config" || refuse "$no_config"
            rm -rf "$model/.git/config" "$model/.git/hooks"
            cp -R "$model/.git/." "$target" && chmod -t "$target" || exit
            said="Initialized empty"
        fi
        has -q --quiet || echo "$said Git repository in $target/"
        exit 0
    fi
    finish init "$@"
fi

top=$(ask rev-parse --show-toplevel) || finish "$command" "$@"
empty=$(ask hash-object -t tree --stdin)
head=$(ask rev-parse -q --verify HEAD) || head=$empty
from_remote=

case $command in
switch | checkout)
    parse '-b -B -c -C --create --force-create --orphan' "$@"
    check_checkout
    ;;
restore)
    parse '-s --source' "$@"
    if has -W --worktree || ! has -S --staged; then
        source=$(value_of -s)$(value_of --source)
        has -S --staged && source=${source:-$head}
        check diff $source -- $words $paths
    fi
    ;;
reset)
    parse '' "$@"
    target=${words%%"$newline"*}
    has --hard && check diff "${target:-$head}" --
    has --merge --keep && check diff "$head" "${target:-$head}" --
    ;;
merge)
    parse '-m -F -s -X --message --file --strategy --strategy-option --into-name' "$@"
    has --abort && check diff --cached --
    if ! has --abort --continue --quit; then
        check_autostash
        for other in ${words:-@{upstream\}}; do
            base=$(ask merge-base "$head" "$other") || base=$empty
            # A change that both sides have made is no change.
            for file in $(protected diff "$base" "$other" --); do
                check diff "$head" "$other" -- ":(top,literal)$file"
            done
        done
    fi
    ;;
rebase)
    parse '--onto -s -X -x -C --strategy --strategy-option --exec' "$@"
    check_rebase
    ;;
cherry-pick | revert)
    parse '-m -X --mainline --strategy --strategy-option' "$@"
    [ -z "$words" ] || check log --no-walk -m $words --
    ;;
rm)
    parse '' "$@"
    has --cached -n --dry-run || [ -z "$words$paths" ] || check ls-files -- $words $paths
    ;;
clean)
    parse '-e --exclude' "$@"
    # The placeholder for a missing .harness holds an ignored file, which cannot be removed.
    has -x && set -- -e '**/.harness/.gitignore' "$@"
    has -X && set -- -e '!**/.harness/.gitignore' "$@"
    finish clean "$@"
    ;;
am | apply)
    parse '-p -C --directory --exclude --include --whitespace --patch-format' "$@"
    if ! has --cached --check --stat --numstat --summary --continue -r --resolved --skip --abort --quit \
        --allow-empty --show-current-patch --exclude --include --directory -h --help; then
        case $words in '' | "@{-1}$newline")
            # The patch comes on standard input, and git must read it too.
            copy=$(mktemp) && cat >"$copy" && exec <"$copy" 3<"$copy" && rm "$copy" || exit
            refuse_if_any "$(protected apply <&3)"
            ;;
        *) refuse_if_any "$(cat -- $words 2>/dev/null | protected apply)" ;;
        esac
    fi
    ;;
stash)
    parse '-m --message' "$@"
    action=${words%%"$newline"*} rest=${words#*"$newline"}
    case $action in
    '' | push) check_stash $rest $paths ;;
    save) check_stash ;;
    pop | apply | branch)
        [ "$action" != branch ] || rest=${rest#*"$newline"}
        stash=${rest%"$newline"}
        case $stash in *[!0-9]*) ;; *) stash="stash@{${stash:-0}}" ;; esac
        check diff "$stash^" "$stash" --
        check diff "$empty" "$stash^3" --
        [ "$action" != branch ] || check diff "$head" "$stash^" --
        ;;
    esac
    ;;
branch | worktree | remote | submodule) parse '' "$@" ;;
*)
    # These run git again, which looks in its own folder first. That must lead back here.
    if [ "$command" = pull ] || [ "$command" = bisect ] || ask config "alias.$command" >/dev/null; then
        PATH=$PATH:$(ask --exec-path)
        export GIT_EXEC_PATH="${0%/*}"
    fi
    finish "$command" "$@"
    ;;
esac

[ ! -w "$(ask rev-parse --path-format=absolute --git-path config)" ] || finish "$command" "$@"
case $command:${words%%"$newline"*} in
remote:remove | remote:rm | remote:rename | submodule:add | submodule:deinit) refuse "$no_config" ;;
submodule:update)
    if [ "$words$paths" = "update$newline" ] && ! printf %s "$flags" | grep -Evqx -e '--init|--recursive|--quiet|-q'; then
        update_submodules "$top"
        exit
    fi
    ;;
switch:* | checkout:* | branch:* | worktree:add)
    if [ "$command" = branch ] && has -m -M --move -d -D --delete; then
        if has -m -M --move; then
            case ${words%"$newline"} in *"$newline"*) old=${words%%"$newline"*} ;; *) old=$(ask branch --show-current) ;; esac
            ! ask config --local "branch.$old.merge" >/dev/null || refuse "$no_config"
        fi
        # Git rewrites the config even if that says nothing of the branch, and only after its real work.
        { errors=$(LC_ALL=C run branch "$@" 2>&1 >&3); } 3>&1
        status=$?
        case $errors in *"is renamed, but"*) status=0 ;; esac
        printf %s "$errors" | grep -Ev 'could not (write|lock) config file|[Uu]pdate of config-file failed' >&2
        exit "$status"
    fi
    for word; do
        case $word in -t | --track | --track=*) word=--no-track from_remote=1 ;; esac
        set -- "$@" "$word"
        shift
    done
    run -c branch.autoSetupMerge=false "$command" "$@" || exit
    [ -z "$from_remote" ] ||
        echo "git: no upstream was set, as the sandbox keeps git's config read-only. Name the remote and branch to pull." >&2
    exit 0
    ;;
esac
finish "$command" "$@"
