//! One command beside the three that an admin would run, in the guest.

use std::path::Path;

use volgrow_lab::{GIB, Guest, MIB, eventually};

use crate::row::{Row, Runs, Target};
use crate::speed::timed;

const RUNS: u64 = 8;

pub fn beside_the_tools() -> Vec<Row> {
    let guest = Guest::boot();
    guest.upload(Path::new("/usr/bin/growpart"), "/usr/local/bin/growpart");
    let twins = [(); 2].map(|()| {
        let (disk, directory) = (guest.disk(256 * MIB), guest.temp_dir());
        let partition = guest.partition(disk.path(), "label: gpt\n,").remove(0);
        let group = guest.volume_group(&[&partition]);
        let device = group.volume("data", 128 * MIB);
        guest.sh(format!(
            "mkfs.ext4 -q -b 4096 {device}; mount {device} {directory}"
        ));
        (disk, group, directory)
    });
    let (ours, tools): (Vec<_>, Vec<_>) = (1..=RUNS)
        .map(|gib| {
            let scripts = [
                format!(
                    "volgrow grow {} --grow-partition --grow-lvm --to {gib}Gi",
                    twins[0].2
                ),
                format!(
                    "growpart {0} 1; pvresize {0}1; lvextend -r -L {gib}g $vg/data",
                    twins[1].0.path()
                ),
            ];
            let [ours, tools] = [0, 1].map(|index| {
                let ((disk, group, directory), size) = (&twins[index], gib * GIB + 8 * MIB);
                disk.resize(size);
                eventually("the size", || disk.kernel_size() == size);
                guest.sh("udevadm settle");
                let time = timed(|| drop(group.sh(&scripts[index])));
                guest.wait_for_space(directory, gib * GIB / 10 * 9);
                time
            });
            (ours, tools)
        })
        .unzip();
    let target = Target::Within(1.0, "growpart, pvresize, lvextend -r", Runs::timed(tools));
    vec![Row(
        "Enlarged disk to ext4, through LVM",
        Runs::timed(ours),
        target,
    )]
}
