//! The commands of docs/guides/root-disk.md.

use std::process::Command;

use volgrow_lab::{GIB, MIB};

use crate::support::*;

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_root_on_lvm_on_a_partition_follows_its_disk() {
    let mut guide = Command::new("tests/packaging/commands-in");
    let commands = guide.arg("docs/guides/root-disk.md").output().unwrap();
    assert!(commands.status.success());
    let disk = guest().scsi_disk(256 * MIB);
    let partition = guest()
        .partition(disk.path(), "label: gpt\n,8MiB\n,")
        .pop()
        .unwrap();
    let group = guest().volume_group(&[&partition]);
    let fs = Mounted::new(&group.volume_with("root", "-l 100%FREE"), "ext4");
    guest().write(
        format!("{}/guide", fs.dir),
        String::from_utf8(commands.stdout).unwrap(),
    );
    sh("udevadm settle");
    disk.resize(2 * GIB);

    let said = group.sh(format!(
        "cd {}; mkdir usr etc dev proc sys run; ln -s usr/{{bin,lib,lib64,sbin}} .
         {UNSHARED} bash -ec 'for it in usr etc dev proc sys run; do mount --bind /$it $it; done
             chroot . bash -e /guide'",
        fs.dir
    ));

    assert!(
        said.contains("--grow-partition --grow-lvm --to max`"),
        "{said}"
    );
    assert!(fs.check("").json["layers"][0]["bytes"].as_u64() > Some(2 * GIB - 32 * MIB));
    fs.verify();
}
