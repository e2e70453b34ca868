# shellcheck shell=bash disable=SC2034
# Reads VOLGROW_LAB_KERNEL: a version, then maybe Debian's flavour, as in 6.12-arm64-16k.
read -r kernel <<<"${VOLGROW_LAB_KERNEL:-6.1}"
IFS=- read -r kernel_version kernel_flavour <<<"${kernel,,}"

case $kernel_version in
5.10) kernel_suite=bullseye ;;
6.1) kernel_suite=bookworm ;;
6.12) kernel_suite=trixie ;;
newest) kernel_suite=trixie-backports ;;
*) die "VOLGROW_LAB_KERNEL: no kernel is called '$kernel_version'; choose 5.10, 6.1, 6.12 or newest" ;;
esac

case ${kernel_flavour:=amd64} in
amd64) guest_arch=amd64 guest_cpu=x86_64 qemu_package=qemu-system-x86 ;;
arm64 | arm64-16k) guest_arch=arm64 guest_cpu=aarch64 qemu_package=qemu-system-arm ;;
*) die "VOLGROW_LAB_KERNEL: no flavour is called '$kernel_flavour'; choose amd64, arm64 or arm64-16k" ;;
esac
