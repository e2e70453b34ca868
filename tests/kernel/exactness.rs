//! Predictions against the kernel, and against the filesystems' own tools on a twin.
//!
//! `EXACTNESS_SEEDS=0..1000 scripts/test kernel exactness --nocapture` runs every case.

use fastrand::Rng;
use serde_json::Value;
use volgrow_lab::{KIB, MIB};

use crate::support::*;

const QUICK_SEEDS: &str = "0..12";

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn predictions_are_exact() {
    let seeds = std::env::var("EXACTNESS_SEEDS").unwrap_or(QUICK_SEEDS.into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (first, end): (u64, u64) = (first.parse().unwrap(), end.parse().unwrap());
    let outcomes = in_parallel(first..end, run);
    let count = |test: fn(&Sizes) -> bool| outcomes.iter().filter(|it| test(it)).count();
    println!(
        "{} cases: {} grew, {} left a tail unused, {} equal the tool's size, {} exceed it, {} stop short of a size that the checker refuses",
        outcomes.len(),
        count(|sizes| sizes.reached > sizes.start),
        count(|sizes| sizes.room - sizes.reached >= 4 * KIB),
        count(|sizes| sizes.reached == sizes.by_tool),
        count(|sizes| sizes.reached > sizes.by_tool),
        count(|sizes| sizes.reached < sizes.by_tool),
    );
    assert!(
        count(|sizes| sizes.by_tool > sizes.start) * 2 > outcomes.len(),
        "the tools did not run"
    );
}

/// With 1Ki blocks, xfs_growfs makes a last group of 66Ki here, and xfs_repair then gives up.
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn xfs_leaves_a_last_group_that_its_checker_could_not_read() {
    let sizes = run(102);
    assert_eq!(sizes.by_tool - sizes.reached, 66 * KIB);
}

struct Sizes {
    start: u64,
    room: u64,
    reached: u64,
    by_tool: u64,
}

/// One type of filesystem. The commands find the image in `$image`, mounted at `$dir`.
struct Family {
    /// Picks the `mkfs` command and the first size, given the sector size.
    make: fn(&mut Rng, u64) -> (String, u64),
    /// Prints the superblock.
    dump: &'static str,
    size: fn(&Dump) -> u64,
    /// Picks the size to grow to.
    room: fn(&mut Rng, &Dump) -> u64,
    tool: &'static str,
}

fn run(seed: u64) -> Sizes {
    let random = &mut Rng::with_seed(seed);
    let family = [&EXT, &EXT, &XFS, &EXT, &EXT, &BTRFS, &EXT, &XFS, &EXT, &EXT]
        [usize::try_from(seed % 10).unwrap()];
    let sector = pick(random, &[512, 512, 512, 4096]);
    let (mkfs, first_room) = (family.make)(random, sector);
    let (Family { dump, tool, .. }, dir) = (family, guest().temp_dir());
    let prelude = format!("dir={dir}; image=$dir.img");

    // A copy would have the same UUID, and Btrfs refuses the older of two devices with one UUID.
    let made = Dump(sh(format!(
        "{prelude}
         for it in $image $dir.twin; do truncate -s {first_room} $it; mkfs.{mkfs} -q $it >&2; done
         {dump}"
    )));
    let room = (family.room)(random, &made).max(first_room) / sector * sector;
    let case = format!("seed {seed}: mkfs.{mkfs}, {sector}-byte sectors, {first_room} to {room}");
    let output = guest().run(format!(
        "{prelude}; truncate -s {room} $dir.twin
         attach() {{ device=$(losetup -f --show -b {sector} $image); mount $device $dir; }}
         detach() {{ umount $dir; lab-guest await-free $device; losetup -d $device; }}
         attach; truncate -s {room} $image
         PATH= /usr/local/bin/volgrow check $dir -o json || [ $? = 3 ]; echo @@
         PATH= /usr/local/bin/volgrow grow $dir -o json; echo @@
         detach; {} $image >&2; {dump}; echo @@
         image=$dir.twin; attach; {tool} >&2 || :; detach; {dump}",
        checker(&mkfs)
    ));
    assert!(output.success(), "{case}\n{output}");
    guest().assert_kernel_is_well();

    let parts: Vec<_> = output.stdout.split("@@").collect();
    let [checked, grown] = [0, 1].map(|part| serde_json::from_str::<Value>(parts[part]).unwrap());
    let [reached, by_tool] = [2, 3].map(|part| (family.size)(&Dump(parts[part].into())));
    let start = (family.size)(&made);
    let steps = checked["steps"].as_array().unwrap();
    let own_step = steps
        .iter()
        .find(|step| step["kind"] == checked["layers"][0]["kind"]);
    let predicted = own_step.map_or(start, |step| step["to"].as_u64().unwrap());

    assert_eq!(predicted, reached, "{case}");
    assert_eq!(grown["layers"][0]["bytes"], reached, "{case}");
    assert_eq!(grown["verdict"], "at-max", "{case}");
    let checker_refuses_the_twin = || {
        !guest()
            .run(format!("{} {dir}.twin", checker(&mkfs)))
            .success()
    };
    assert!(
        reached >= by_tool || checker_refuses_the_twin(),
        "{case}: reached {reached}, the tool {by_tool}"
    );
    sh(format!("rm -r {dir} {dir}.img {dir}.twin"));
    Sizes {
        start,
        room,
        reached,
        by_tool,
    }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A superblock as its tool prints it.
struct Dump(String);

impl Dump {
    /// Zero for a field that is left out.
    fn get(&self, field: &str) -> u64 {
        let value = self.0.lines().find_map(|line| line.strip_prefix(field));
        value.map_or(0, |text| {
            text.trim_matches([':', '=', ' ', '\t']).parse().unwrap()
        })
    }
}

const EXT: Family = Family {
    make: |random, sector| {
        let layout = pick(
            random,
            &[
                "ext4",
                "ext4 -O ^resize_inode",
                "ext4 -O meta_bg,^resize_inode",
                "ext4 -O ^64bit,^flex_bg",
                "ext4 -O bigalloc -C 16384",
                "ext4 -O bigalloc -C 262144",
                "ext3",
            ],
        );
        let clustered = layout.contains("bigalloc");
        let block = if clustered {
            4096
        } else {
            pick(random, &[1024, 2048, 4096]).max(sector)
        };
        let group = 8 * block * block;
        let size = random.u64(16 * MIB..3 * group) + if clustered { 128 * MIB } else { 0 };
        (format!("{layout} -b {block} -J size=4"), size / 4096 * 4096)
    },
    dump: "dumpe2fs -h $image",
    size: |dump| dump.get("Block count") * dump.get("Block size"),
    room: |random, dump| {
        let group = dump.get("Blocks per group");
        // Groups with a backup superblock, and those around a descriptor block's end.
        let last = pick(
            random,
            &[2, 3, 4, 5, 7, 9, 15, 16, 17, 25, 27, 31, 32, 33, 49, 64, 65],
        );
        let tables = 2 + dump.get("Inode blocks per group");
        let backup = 2 + dump.get("Reserved GDT blocks");
        let cluster = dump.get("Cluster size") / dump.get("Block size");
        let anywhere = random.u64(..group);
        let near_tables = [tables, tables + 50, tables + 50, tables + 2 * cluster];
        let edge = match random.u8(..6) {
            0 => pick(random, &[0, anywhere]),
            1..=3 => pick(random, &near_tables),
            _ => pick(random, &near_tables) + backup,
        };
        let blocks = dump.get("First block") + last * group + edge + random.u64(..=8) - 4;
        blocks * dump.get("Block size") + pick(random, &[0, 512])
    },
    tool: "resize2fs $device",
};

const XFS: Family = Family {
    make: |random, sector| {
        let block = pick(random, &[1024, 2048, 4096]).max(sector);
        let (groups, rmap) = (random.u8(2..=4), random.u8(..=1));
        let mkfs =
            format!("xfs -b size={block} -s size={sector} -d agcount={groups} -m rmapbt={rmap}");
        (mkfs, random.u64(320 * MIB..500 * MIB) / 4096 * 4096)
    },
    dump: "xfs_db -r -c sb -c 'print blocksize dblocks agblocks' $image",
    size: |dump| dump.get("dblocks") * dump.get("blocksize"),
    room: |random, dump| {
        let edge = pick(random, &[0, 64, 64, 1000]);
        let blocks = random.u64(4..12) * dump.get("agblocks") + edge + random.u64(..=4) - 2;
        blocks * dump.get("blocksize") + pick(random, &[0, 512])
    },
    tool: "xfs_growfs $dir",
};

const BTRFS: Family = Family {
    make: |random, _| {
        let layout = pick(
            random,
            &["btrfs", "btrfs -n 4096", "btrfs --mixed", "btrfs -m single"],
        );
        (
            layout.into(),
            random.u64(256 * MIB..400 * MIB) / 4096 * 4096,
        )
    },
    dump: "btrfs inspect-internal dump-super $image",
    size: |dump| dump.get("total_bytes"),
    room: |random, dump| {
        dump.get("total_bytes") + pick(random, &[0, MIB, 1024 * MIB]) + 512 * random.u64(..24)
    },
    tool: "btrfs filesystem resize max $dir",
};
