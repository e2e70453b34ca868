# shellcheck shell=bash
# The lab's cache, shared by every checkout of this user.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/volgrow-lab

# cached DIR COMMAND...: unless DIR exists, has `COMMAND... WORK_DIR` fill it.
# DIR appears by a rename, so an interrupted run never leaves half an entry.
cached() (
    dir=$1
    [[ -d $dir ]] && exit
    mkdir -p "$cache"
    exec 9>"$dir.lock"
    flock 9
    [[ -d $dir ]] && exit
    rm -rf --one-file-system "$dir.partial" 2>/dev/null || as_root rm -rf --one-file-system "$dir.partial"
    mkdir "$dir.partial"
    "${@:2}" "$dir.partial"
    mv "$dir.partial" "$dir"
)
