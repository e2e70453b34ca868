//! This process: what it may do, its heap, and the kernel that it runs on.

use std::fs::read_to_string;

use procfs::process::Status;
use procfs::{FromRead, KernelVersion};

/// A capability that some growing call needs. The values are the kernel's bit numbers.
#[derive(Clone, Copy, Debug, strum::Display)]
pub(crate) enum Capability {
    #[strum(serialize = "CAP_SYS_ADMIN")]
    Admin = 21,
    #[strum(serialize = "CAP_SYS_RESOURCE")]
    Resource = 24,
}

impl Capability {
    /// Whether it is known to be missing. One held inside a user namespace does not count.
    pub(crate) fn is_missing(self) -> bool {
        let status = Status::from_file("/proc/thread-self/status");
        let dropped = status.is_ok_and(|status| (status.capeff >> self as u32) & 1 == 0);
        let confined = read_to_string("/proc/self/uid_map")
            .is_ok_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"]));
        dropped || confined
    }
}

/// glibc gives threads heaps of their own, up to eight for each core, and keeps what they once used.
pub(crate) fn use_one_heap() {
    // SAFETY: the call takes two integers, and only tunes the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}

/// glibc keeps free pages that lie between used ones, such as those of a start's many requests.
pub(crate) fn release_free_memory() {
    // SAFETY: the call takes an integer, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

/// What tells which fixes a kernel has.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    /// The release that it is built from.
    pub(crate) upstream: KernelVersion,
    /// For Red Hat's kernel and its rebuilds: `4.18.0-553.16.1.el8_10` is `(8, [553, 16, 1])`.
    pub(crate) enterprise: Option<(u8, Vec<u32>)>,
}

impl Kernel {
    pub(crate) fn running() -> Option<Self> {
        let read = |path| read_to_string(path).unwrap_or_default();
        Self::parse(
            &read("/proc/sys/kernel/osrelease"),
            &read("/proc/sys/kernel/version"),
            &read("/proc/version_signature"),
        )
    }

    pub(crate) fn parse(release: &str, build: &str, signature: &str) -> Option<Self> {
        Some(Self {
            upstream: upstream_version(release, build, signature)?,
            enterprise: enterprise_build(release),
        })
    }
}

fn enterprise_build(release: &str) -> Option<(u8, Vec<u32>)> {
    let (build, tag) = release.trim().split_once('-')?.1.split_once(".el")?;
    // A tag such as el8uek is another vendor's kernel, with numbers of its own.
    let major = tag.split(['_', '.']).next()?.parse().ok()?;
    Some((
        major,
        build.split('.').map_while(|it| it.parse().ok()).collect(),
    ))
}

/// Debian and Ubuntu call every release x.y.0, and give the real one elsewhere.
fn upstream_version(release: &str, build: &str, signature: &str) -> Option<KernelVersion> {
    let parse = |text: &str| text.trim().parse::<KernelVersion>().ok();
    let named = parse(release)?;
    let debian = build.split_once(" Debian ").map(|(_, rest)| rest);
    let ubuntu = signature.split_whitespace().last();
    let real = (debian.or(ubuntu).and_then(parse))
        .filter(|real| (real.major, real.minor) == (named.major, named.minor));
    Some(real.unwrap_or(named))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendors_reveal_their_upstream_release() {
        for (release, build, signature, patch) in [
            (
                "6.1.0-37-amd64\n",
                "#1 SMP Debian 6.1.140-1 (2025-05-22)",
                "",
                140,
            ),
            (
                "5.15.0-122-generic",
                "#132-Ubuntu SMP",
                "Ubuntu 5.15.0-122.132 5.15.163\n",
                163,
            ),
            ("5.14.0-427.el9.aarch64", "#1 SMP", "", 0),
            ("6.6.56+", "#1 SMP", "", 56),
        ] {
            assert_eq!(
                upstream_version(release, build, signature).unwrap().patch,
                patch
            );
        }
    }
}
