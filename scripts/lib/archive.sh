# shellcheck shell=bash
# pack TAR_ARGUMENT...: an archive that depends only on its files' names, contents and x bits.
pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX "$@"; }
