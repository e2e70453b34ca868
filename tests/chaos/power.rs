//! The power goes in the middle of growth, and the next boot finds everything whole.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;
use volgrow_lab::{Disk, GIB, Guest, MIB, Remains, VolumeGroup, Writes};

use crate::{checker, each, seeded, setting};

const DISK: u64 = 2 * GIB;
const FIRST_SIZE: u64 = 304 * MIB;
const REQUESTS_A_SECOND: u32 = 25;

const GROW: &str = "--grow-partition --grow-lvm --to max";
const NEIGHBOUR: u64 = 4 * MIB;

#[derive(Clone, Copy, Debug)]
struct Layout {
    filesystem: &'static str,
    /// The kind of partition table that it lies in.
    table: Option<&'static str>,
    on_lvm: bool,
}

const fn layout(filesystem: &'static str, table: Option<&'static str>) -> Layout {
    Layout {
        filesystem,
        table,
        on_lvm: false,
    }
}

const LAYOUTS: [Layout; 5] = [
    layout("ext4", Some("gpt")),
    layout("xfs", Some("dos")),
    layout("ext4", None),
    layout("btrfs", Some("gpt")),
    Layout {
        on_lvm: true,
        ..layout("ext4", Some("gpt"))
    },
];

/// The cut follows the start of one volume's call for one layer.
const AIMS: [(usize, &str); 10] = [
    (4, "lvm"),
    (0, "partition"),
    (4, "physical-volume"),
    (0, "ext4"),
    (1, "partition"),
    (1, "xfs"),
    (4, "ext4"),
    (3, "partition"),
    (3, "btrfs"),
    (2, "ext4"),
];

/// A volume after a cut.
struct Casualty {
    layout: Layout,
    attempt: u64,
    remains: Remains,
    known_hash: String,
    synced_writes: u64,
    /// The sizes that volgrow had measured and logged, by kind of layer.
    grown: BTreeMap<String, u64>,
    /// If the cut fell in a call to lvm, lvm's backup of the metadata.
    backup: Option<String>,
}

struct Recovery {
    /// Whether the volume group's metadata had to be restored from its backup.
    was_repaired: bool,
}

#[test]
#[ignore = "needs the lab: scripts/test chaos"]
fn a_cut_in_mid_growth_loses_nothing() {
    let (random, wanted) = (&mut seeded(), setting("CHAOS_CUTS", 2));
    let (mut cuts, mut lost_blocks, mut calls) = (0, 0, BTreeMap::<String, u64>::new());
    let (mut casualties, mut repairs) = (Vec::new(), 0);
    for attempt in 0..=3 * wanted {
        let guest = &Guest::boot();
        let recovered = each(casualties, |casualty| recover(guest, casualty));
        repairs += recovered.iter().filter(|it| it.was_repaired).count();
        if cuts == wanted {
            return println!(
                "{cuts} cuts in mid-growth, {lost_blocks} unflushed blocks lost, {repairs} groups repaired, calls interrupted: {calls:?}"
            );
        }
        let (interrupted, fallen) = grow_and_cut(guest, attempt, random);
        println!("cut {attempt}: during {interrupted:?}");
        cuts += u64::from(!interrupted.is_empty());
        interrupted
            .into_iter()
            .for_each(|call| *calls.entry(call).or_default() += 1);
        lost_blocks += fallen
            .iter()
            .map(|casualty| casualty.remains.lost_blocks)
            .sum::<usize>();
        casualties = fallen;
    }
    assert_eq!(cuts, wanted, "too few cuts fell in mid-growth");
}

/// Returns the calls that were running at the cut, and the volumes.
fn grow_and_cut(guest: &Guest, attempt: u64, random: &mut Rng) -> (Vec<String>, Vec<Casualty>) {
    let prepared = each(0..LAYOUTS.len(), |index| prepare(guest, attempt, index));
    prepared
        .iter()
        .for_each(|(disk, _)| disk.throttle(REQUESTS_A_SECOND));
    for (index, (disk, _)) in prepared.iter().enumerate() {
        group_on(guest, disk, attempt, LAYOUTS[index]).sh(format!(
            "ln -s /lab/backup $LVM_SYSTEM_DIR/
             volgrow grow /mnt/{index} {GROW} --log-level info --log-format json >/dev/null 2>/lab/{index}/log &"
        ));
    }

    let records = |index: usize| -> Vec<Value> {
        let log = read_to_string(guest.shared_file(&format!("{index}/log"))).unwrap_or_default();
        log.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    };
    let (aim, kind) = AIMS[usize::try_from(attempt).unwrap() % AIMS.len()];
    let start = Instant::now();
    while !records(aim).iter().any(|record| record["kind"] == kind) {
        assert!(
            start.elapsed().as_secs() < 120,
            "no growth began: {:?}",
            records(aim)
        );
        sleep(Duration::from_millis(2));
    }
    // lvm takes longer to reach its first write.
    sleep(Duration::from_millis(
        random.u64(..if is_lvm(kind) { 2500 } else { 400 }),
    ));
    guest.cut_power();

    let mut interrupted = Vec::new();
    let casualties = prepared
        .into_iter()
        .enumerate()
        .map(|(index, (disk, known_hash))| {
            let (layout, records) = (LAYOUTS[index], records(index));
            assert!(
                records.iter().all(|record| record["error"].is_null()),
                "{records:?}"
            );
            let kind = |record: &Value| record["kind"].as_str().unwrap().to_owned();
            let running = records
                .last()
                .filter(|record| record["message"] == "growing")
                .map(kind);
            let backup = (running.as_deref().is_some_and(is_lvm)).then(|| {
                read_to_string(guest.shared_file(&format!("backup/cut{attempt}"))).unwrap()
            });
            interrupted.extend(
                running.map(|kind| kind.replace("partition", layout.table.unwrap_or_default())),
            );
            let grown = records.iter().filter(|record| record["message"] == "grew");
            let status = read_to_string(guest.shared_file(&format!("{index}/status"))).unwrap();
            let writes: Writes = serde_json::from_str(&status).unwrap();
            assert_eq!(writes.failed, 0, "{writes:?}");
            Casualty {
                layout,
                attempt,
                known_hash,
                backup,
                remains: disk.after_power_cut(random),
                synced_writes: writes.done,
                grown: grown
                    .map(|record| (kind(record), record["to"].as_u64().unwrap()))
                    .collect(),
            }
        });
    let casualties = casualties.collect();
    (interrupted, casualties)
}

fn is_lvm(kind: &str) -> bool {
    matches!(kind, "lvm" | "physical-volume")
}

/// The disk, or its partition.
fn device_of(disk: &Disk, Layout { table, .. }: Layout) -> String {
    format!("{}{}", disk.path(), if table.is_some() { "1" } else { "" })
}

/// Where the layout has no group, this only keeps lvm from other disks. Each attempt has its own
/// name: one guest holds two attempts' disks, and udev activates a group whenever it finds one.
fn group_on(guest: &Guest, disk: &Disk, attempt: u64, layout: Layout) -> VolumeGroup {
    VolumeGroup::named(guest, &format!("cut{attempt}"), &[&device_of(disk, layout)])
}

/// A small volume on a large disk, with a writer. Returns the disk, and the hash of its known data.
fn prepare(guest: &Guest, attempt: u64, index: usize) -> (Disk, String) {
    let (layout, disk) = (LAYOUTS[index], guest.new_disk(DISK).volatile().plug());
    let Layout {
        filesystem,
        table,
        on_lvm,
    } = layout;
    let (whole, device) = (disk.path(), device_of(&disk, layout));
    let (format, mounted) = match on_lvm {
        true => (
            format!(
                "vgcreate -q $vg {device}; lvcreate -q -y -n neighbour -L {NEIGHBOUR}b $vg
                 dd if=/dev/urandom of=/dev/$vg/neighbour bs={NEIGHBOUR} count=1 iflag=fullblock conv=fsync
                 lvcreate -q -y -n data -l 100%FREE $vg; mkfs.{filesystem} -q /dev/$vg/data
                 cp -r $LVM_SYSTEM_DIR/backup /lab/"
            ),
            "/dev/$vg/data",
        ),
        false => (format!("mkfs.{filesystem} -q {device}"), &*device),
    };
    let size = FIRST_SIZE + if on_lvm { 2 * NEIGHBOUR } else { 0 };
    let make = match table {
        // Made on a smaller disk, so that GPT's backup has to move. The loop device lets go of the
        // disk late, and udev then removes the partition for an instant.
        Some(label) => format!(
            "small=$(losetup --find --show --sizelimit {} {whole})
             echo ,{}KiB | sfdisk -q --no-reread --no-tell-kernel --label {label} $small; losetup -d $small
             while losetup -j {whole} | grep -q .; do sleep 0.1; done; udevadm settle
             flock {whole} blockdev --rereadpt {whole}; udevadm wait {device}; {format}",
            size + 2 * MIB,
            size / 1024
        ),
        None => format!("mkfs.{filesystem} -q {device} {}k", FIRST_SIZE / 1024),
    };
    let neighbour = if on_lvm { "/dev/$vg/neighbour" } else { "" };
    let hash = group_on(guest, &disk, attempt, layout).sh(format!(
        "{{ {make}; }} >&2; mkdir /mnt/{index} /lab/{index}; mount {mounted} /mnt/{index}; cd /mnt/{index}
         head -c 1M /dev/urandom >known; sync -f .; cat known {neighbour} | md5sum
         lab-guest write . /lab/{index} 100 >/dev/null 2>&1 &
         until [ -e /lab/{index}/status ]; do sleep 0.1; done"
    ));
    (disk, hash)
}

fn superblocks_disagree(guest: &Guest, device: &str) -> bool {
    let sizes = guest.sh(format!(
        r#"groups=$(xfs_db -r -c sb -c 'print agcount' {device} | cut -d' ' -f3)
           seq -f $'sb %g\nprint dblocks' 0 $((groups - 1)) | xfs_db -r {device} |
               grep -o 'dblocks = .*' | sort -u"#
    ));
    sizes.lines().count() > 1
}

/// Mounts the volume as a rebooted node would, checks it, and lets volgrow finish.
fn recover(guest: &Guest, casualty: Casualty) -> Recovery {
    let Casualty {
        layout,
        attempt,
        remains,
        known_hash,
        synced_writes,
        grown,
        backup,
    } = casualty;
    let disk = guest.new_disk(DISK).holding(remains).plug();
    let (whole, device, dir) = (disk.path(), device_of(&disk, layout), guest.temp_dir());
    let group = group_on(guest, &disk, attempt, layout);
    guest.sh(format!("udevadm wait --timeout=30 {device}"));
    let mut was_repaired = false;
    let (device, neighbour, unusable) = match layout.on_lvm {
        true => {
            // lvm does not order its writes, so a cut in its call can tear the metadata.
            let check = format!("{}; udevadm settle; vgck $vg", group.prelude());
            let is_torn = || {
                let checked = guest.run(&check);
                !checked.success() && checked.stderr.contains("Checksum error")
            };
            if let Some(backup) = backup.filter(|_| is_torn()) {
                was_repaired = true;
                guest.write("/run/backup.vg", backup);
                group.repair_from("/run/backup.vg", &device);
            }
            // udev activates the group too, under another lock.
            group.sh("udevadm settle; vgchange -q -a y $vg; vgck $vg");
            ("/dev/$vg/data", "/dev/$vg/neighbour", 2 * NEIGHBOUR)
        }
        false => (&*device, "", 2 * MIB),
    };
    let check = format!("umount {dir}; {} {device} >&2", checker(layout.filesystem));
    let hash = group.sh(format!(
        "mount {device} {dir}; lab-guest verify {dir} {synced_writes}
         cat {dir}/known {neighbour} | md5sum; umount {dir}"
    ));
    assert_eq!(hash, known_hash, "{layout:?}");
    // The kernel leaves XFS so whoever grows it. volgrow has to mend that before the last check.
    if layout.filesystem == "xfs" && superblocks_disagree(guest, device) {
        println!("XFS has stale secondary superblocks");
    } else {
        group.sh(format!("{} {device}", checker(layout.filesystem)));
    }
    group.sh(format!("mount {device} {dir}"));

    let output = guest.run(format!(
        "{}; volgrow grow {dir} {GROW} -o json",
        group.prelude()
    ));
    let answer = output.json();
    assert!(
        answer["verdict"] == "at-max"
            && answer["layers"][0]["bytes"].as_u64() >= Some(DISK - unusable),
        "{output}"
    );
    for layer in answer["before"].as_array().unwrap() {
        let least = grown
            .get(layer["kind"].as_str().unwrap())
            .unwrap_or(&FIRST_SIZE);
        assert!(
            layer["bytes"].as_u64() >= Some(*least),
            "a size that was reported is gone: {grown:?}\n{output}"
        );
    }
    let rehash = format!("cat {dir}/known {neighbour} | md5sum; {check}");
    assert_eq!(group.sh(rehash), known_hash, "{layout:?}");
    if layout.on_lvm {
        group.assert_sound();
    }
    if layout.table == Some("gpt") {
        let verdict = guest.sh(format!("sgdisk --verify {whole} 2>&1"));
        // It repairs a bad header in memory, with a caution, before it looks for problems.
        assert!(
            verdict.contains("No problems found") && !verdict.contains("Caution"),
            "{verdict}"
        );
    }
    Recovery { was_repaired }
}
