use fastrand::Rng;

use super::fuzz::{check_geometry, image};
use super::*;

fn superblock(changes: &[(usize, u64)]) -> Superblock {
    Superblock::parse(&image(changes)).unwrap()
}

const NO_RESIZE_INODE: [(usize, u64); 2] = [(0x5c, 0), (0xcc, 0)];

#[test]
fn a_last_group_must_hold_its_metadata_and_fifty_blocks() {
    let fit = |groups: u64, tail: u64| {
        let whole = groups * 32768;
        superblock(&[]).fit(Bytes((whole + tail) * 4096)).0 / 4096 - whole
    };
    assert_eq!([fit(8, 563), fit(8, 564)], [0, 564]);
    // Group 9 also holds a superblock and 128 blocks of descriptors.
    assert_eq!([fit(9, 692), fit(9, 693)], [0, 693]);
}

#[test]
fn no_call_goes_from_the_start_of_one_flex_group_into_the_next() {
    let with_groups = |groups: u64| {
        superblock(&[
            (0x4, groups * 32768),
            (0x60, IS_64BIT | FLEX_BG),
            (0x174, 4),
        ])
    };
    let size = |groups: u64| Bytes::mib(128).0 * groups;
    let first_step = |from, to| {
        with_groups(from)
            .first_step(Bytes(size(to)))
            .map(|it| it.0 / size(1))
    };
    // 13G to 16G.
    assert_eq!(first_step(97, 120), Some(98));
    assert_eq!(
        [112, 113, 128, 129].map(|to| first_step(97, to)),
        [None, Some(98), Some(98), None]
    );
    assert!((99..200).all(|to| first_step(98, to).is_none()));
    assert_eq!(
        superblock(&[(0x4, 97 * 32768)]).first_step(Bytes(size(120))),
        None
    );
}

#[test]
fn the_lowest_limit_is_the_ceiling() {
    let ceiling = |changes: &[(usize, u64)]| {
        let ceiling = superblock(changes).ceiling().unwrap();
        (ceiling.finding.reason, ceiling.size.0 / 4096)
    };
    assert_eq!(ceiling(&[]), (Reason::InodeCountLimit, 524_287 * 32768));
    assert_eq!(
        ceiling(&[(0x60, 0)]),
        (Reason::BlockCountLimit, (1 << 32) - 1)
    );
    assert_eq!(ceiling(&[(0x28, 32)]), (Reason::DescriptorLimit, 1 << 36));
}

#[test]
fn only_groups_in_the_contiguous_table_are_exposed_to_the_meta_bg_bug() {
    let exposed = |changes: &[(usize, u64)]| {
        superblock(&[&NO_RESIZE_INODE, changes].concat()).adds_plain_groups_under_meta_bg()
    };
    let meta_bg = (0x60, IS_64BIT | META_BG);
    assert!(!superblock(&[]).adds_plain_groups_under_meta_bg());
    assert!(exposed(&[]));
    assert!(exposed(&[meta_bg, (0x104, 1)]));
    assert!(!exposed(&[meta_bg]));
    assert!(!exposed(&[meta_bg, (0x104, 1), (0x4, 64 * 32768)]));
}

#[test]
fn contradictory_features_are_recognised() {
    assert!(!superblock(&[]).is_inconsistent());
    assert!(!superblock(&NO_RESIZE_INODE).is_inconsistent());
    assert!(superblock(&[(0x5c, 0)]).is_inconsistent());
    assert!(superblock(&[(0x60, META_BG)]).is_inconsistent());
}

#[test]
fn arbitrary_bytes_never_panic_and_never_pass_the_device() {
    const FIELDS: [usize; 15] = [
        0x4, 0x14, 0x18, 0x1c, 0x20, 0x28, 0x4c, 0x58, 0x5c, 0x60, 0x64, 0xcc, 0xfc, 0x104, 0x150,
    ];
    let mut random = Rng::with_seed(3);
    let mut parsed = 0;
    for _ in 0..50_000 {
        let mut noise = vec![0; random.usize(..1100)];
        random.fill(&mut noise);
        assert_eq!(Superblock::parse(&noise), None);

        let changes: Vec<_> = (0..random.usize(..5))
            .map(|_| {
                (
                    random.choice(FIELDS).unwrap(),
                    random.u64(..) >> random.u32(31..64),
                )
            })
            .collect();
        if let Some(superblock) = Superblock::parse(&image(&changes)) {
            parsed += 1;
            check_geometry(&superblock, Bytes(random.u64(..) >> random.u32(..40)));
        }
    }
    assert!(parsed > 10_000);
}

#[test]
fn the_reserved_descriptors_must_fit_one_transaction() {
    // As mke2fs makes it on 31Mi, where Linux 6.1 allows 256 blocks and 6.11 allows 341.
    let ceiling = |reserved: u64, largest_transaction| {
        let small = superblock(&[
            (0x4, 31 * 1024),
            (0x14, 1),
            (0x18, 0),
            (0x20, 8192),
            (0x60, IS_64BIT | FLEX_BG),
            (0x64, SPARSE_SUPER | METADATA_CSUM),
            (0xcc, reserved << 16),
            (0x174, 4),
        ]);
        small.journal_ceiling(largest_transaction).map(|it| it.size)
    };
    assert_eq!(ceiling(244, 256), None);
    assert_eq!(ceiling(245, 256), Some(Bytes((32 << 20) + 1024)));
    assert_eq!(ceiling(247, 341), None);
}
