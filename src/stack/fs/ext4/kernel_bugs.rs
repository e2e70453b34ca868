//! The layouts that some kernels corrupt while growing them.

use super::superblock::Superblock;
use crate::model::{Finding, Reason};
use crate::sys::host::Kernel;

struct Fix {
    /// The first release of each stable series that has it. Later series all have it.
    upstream: &'static [(u8, u8, u16)],
    /// The first build of Enterprise Linux 8 that has it.
    el8: Option<&'static [u32]>,
}

const META_BG_BACKUPS: Fix = Fix {
    upstream: &[
        (4, 19, 312),
        (5, 4, 274),
        (5, 10, 215),
        (5, 15, 154),
        (6, 1, 84),
        (6, 6, 24),
        (6, 7, 12),
        (6, 8, 3),
    ],
    // RHSA-2024:5101.
    el8: Some(&[553, 16, 1]),
};
const SMALL_BLOCK_BIGALLOC: Fix = Fix {
    upstream: &[(6, 1, 64), (6, 5, 13), (6, 6, 3)],
    el8: None,
};

impl Fix {
    fn is_in(&self, kernel: &Kernel) -> bool {
        if let (Some((8, build)), Some(first)) = (&kernel.enterprise, self.el8)
            && (kernel.upstream.major, kernel.upstream.minor) == (4, 18)
        {
            return build.as_slice() >= first;
        }
        let series = (kernel.upstream.major, kernel.upstream.minor);
        match self.upstream.iter().find(|it| (it.0, it.1) == series) {
            Some(&(.., patch)) => kernel.upstream.patch >= patch,
            None => self.upstream.iter().all(|it| (it.0, it.1) < series),
        }
    }
}

/// The bug to which the running kernel would expose this filesystem.
pub(super) fn exposing(superblock: &Superblock) -> Option<Finding> {
    let bugs = [
        (
            superblock.adds_plain_groups_under_meta_bg(),
            META_BG_BACKUPS,
            "without resize_inode (CVE-2024-35807)",
        ),
        (
            superblock.is_small_block_bigalloc(),
            SMALL_BLOCK_BIGALLOC,
            "with bigalloc and 1Ki blocks",
        ),
    ];
    let (.., layout) = bugs.into_iter().find(|(exposed, fix, _)| {
        *exposed && !Kernel::running().is_some_and(|kernel| fix.is_in(&kernel))
    })?;
    let message = format!(
        "This kernel release can corrupt a filesystem {layout} while growing it. Upgrade the \
         kernel, or pass --assume-backports if its vendor has the fix."
    );
    Some(Finding::new(Reason::UnsafeOnThisKernel, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_fix(release: &str, fix: &Fix) -> bool {
        fix.is_in(&Kernel::parse(release, "", "").unwrap())
    }

    #[test]
    fn bigalloc_with_small_blocks_needs_the_later_of_its_fixes() {
        let kernels = ["6.1.4", "6.1.63", "6.1.64", "6.2.0", "6.6.2", "6.7.0"];
        let fixed = kernels.map(|it| has_fix(it, &SMALL_BLOCK_BIGALLOC));
        assert_eq!(fixed, [false, false, true, false, false, true]);
    }

    #[test]
    fn a_fix_counts_from_its_release_in_each_series() {
        for (kernel, fixed) in [
            ("4.18.0", false),
            ("5.14.0", false),
            ("5.15.153", false),
            ("5.15.154", true),
            ("6.1.83", false),
            ("6.1.84", true),
            ("6.5.13", false),
            ("6.8.2", false),
            ("6.9.0", true),
            ("7.0.0", true),
            ("4.18.0-553.el8_10.x86_64", false),
            ("4.18.0-553.8.1.el8_10.x86_64", false),
            ("4.18.0-553.16.1.el8_10.x86_64", true),
            ("4.18.0-553.22.1.rt7.363.el8_10.x86_64\n", true),
            ("4.18.0-477.86.1.el8_8.x86_64", false),
            ("5.4.17-2136.307.3.el8uek.x86_64", false),
            ("5.14.0-570.12.1.el9_6.x86_64", false),
            ("6.12.0-55.9.1.el10_0.x86_64", true),
        ] {
            assert_eq!(has_fix(kernel, &META_BG_BACKUPS), fixed, "{kernel}");
        }
    }
}
