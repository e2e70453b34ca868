# shellcheck shell=bash
# expect_growth PROGRAM: it grows a real XFS, from a directory outside the checkout. Needs root.
expect_growth() {
    need_packages xfsprogs
    # shellcheck disable=SC2016
    as_root unshare --mount bash -euc '
        mount -t tmpfs none /mnt; cd /mnt
        truncate -s 320M disk; mkfs.xfs -q disk; mkdir data; mount -o loop disk data
        truncate -s 1G disk
        "$0" grow /mnt/data >/dev/null
        (($(df -m --output=size data | tail -n 1) > 900))' "$1" || die "$1 did not grow a filesystem"
}
