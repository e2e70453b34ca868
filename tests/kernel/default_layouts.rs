//! A promise from `check` holds for what mkfs makes with no options, and with a small journal.
//!
//! No other tool grows a twin here, as in `exactness`: it would crash the kernel on some of these.

use serde_json::Value;
use volgrow_lab::unique;

use crate::support::*;

/// The command, and the sizes before and after in Mi.
type Case = (&'static str, u64, u64);

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn ext4_at_each_small_size() {
    let refused = refusals((2..=128).map(|size| ("ext4", size, 256)));
    // From Linux 6.11, a transaction may take a third of the journal and not a quarter.
    assert!(
        refused == [("ext4", 31, 256)] || refused.is_empty(),
        "{refused:?}"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn larger_sizes_and_other_filesystems() {
    let sizes: [(_, &[u64]); 4] = [
        ("ext4", &[200, 511, 512, 1000, 2048, 8192]),
        ("ext3", &[2, 16, 30, 31, 32, 128]),
        ("xfs", &[300, 1024]),
        ("btrfs", &[114, 256]),
    ];
    let cases = sizes
        .into_iter()
        .flat_map(|(mkfs, sizes)| sizes.iter().map(move |&it| (mkfs, it, it + 300)));
    let refused = refusals(cases);
    assert!(refused.iter().all(|it| it.1 == 31), "{refused:?}");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn journals_that_are_small_for_their_filesystem() {
    // Their reserved descriptor blocks are an eighth of these sizes.
    let sizes = [1024, 1984, 1992, 2000, 2048, 2664, 2672, 2680, 8192];
    let refused = refusals(sizes.into_iter().map(|it| ("ext4 -J size=4", it, it + 200)));
    let is_refused = |size| refused.iter().any(|it| it.1 == size);
    assert!(is_refused(8192) && !is_refused(1024), "{refused:?}");
}

fn refusals(cases: impl Iterator<Item = Case> + Send) -> Vec<Case> {
    let outcomes = in_parallel(cases, |case| (!grows_as_promised(case)).then_some(case));
    outcomes.into_iter().flatten().collect()
}

/// False if the journal is said to be too small.
fn grows_as_promised((mkfs, size, room): Case) -> bool {
    let dir = unique("/run/layout");
    let output = guest().run(format!(
        "mkdir {dir}; image={dir}.img; truncate -s {size}M $image; mkfs.{mkfs} -q $image >&2
         mount -o loop $image {dir}; truncate -s {room}M $image
         volgrow check {dir} -o json || [ $? = 3 ]; echo @@
         volgrow grow {dir} -o json || [ $? = 4 ]
         umount {dir}; until [[ ! $(losetup -j $image) ]]; do sleep 0.1; done
         {} $image >&2; rm -d $image {dir}",
        checker(mkfs)
    ));
    guest().assert_kernel_is_well();
    assert!(output.success(), "{output}");
    let answers = output
        .stdout
        .split("@@")
        .map(|it| serde_json::from_str(it).unwrap());
    let [checked, grown] = <[Value; 2]>::try_from(Vec::from_iter(answers)).unwrap();
    assert_eq!(grown["grown"], checked["steps"], "{output}");
    assert_eq!(grown["reason"], checked["obstacle"]["reason"], "{output}");
    let is_refused = grown["reason"] == "JournalTooSmall";
    assert!(is_refused || grown["verdict"] == "at-max", "{output}");
    !is_refused
}
