//! dm-multipath.

use volgrow_lab::{Bus, Disk, MIB, eventually};

use crate::support::*;

fn two_paths(bytes: u64) -> Disk {
    guest().new_disk(bytes).bus(Bus::Multipath(2)).plug()
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn xfs_on_luks1_on_two_stale_paths_grows_in_one_pass() {
    let disk = two_paths(322 * MIB);
    let fs = Mounted::new(&guest().luks(disk.path(), "--type luks1", ""), "xfs");
    disk.resize(642 * MIB);
    let found = harmless(format!("check {}", fs.dir));
    found
        .can_grow()
        .layers(&["xfs", "crypt", "multipath", "scsi", "scsi"]);
    fs.grow("")
        .at_max()
        .grew(&["scsi", "scsi", "multipath", "crypt", "xfs"])
        .size(640 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn nothing_grows_until_every_path_answers_and_agrees() {
    let disk = two_paths(64 * MIB);
    let fs = Mounted::new(disk.path(), "ext4");
    disk.resize_path(0, 128 * MIB);
    fs.grow_in_vain("")
        .blocked("PathsDisagree")
        .has("/coverage/base", 64 * MIB);
    fs.check("--to 128Mi").blocked("PathsDisagree");

    disk.resize_path(1, 128 * MIB);
    let state = format!("/sys/block/{}/device/state", &disk.paths()[1][5..]);
    sh(format!("echo offline >{state}"));
    fs.grow_in_vain("").blocked("PathDown").size(64 * MIB);
    sh(format!("echo running >{state}"));
    fs.grow("").at_max().size(128 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn multipathd_must_be_reachable_and_its_ok_proves_nothing() {
    let disk = two_paths(64 * MIB);
    let fs = Mounted::new(disk.path(), "ext4");
    disk.resize(128 * MIB);
    let unreachable = volgrow_under("unshare --net", format!("grow {}", fs.dir));
    unreachable
        .blocked("MultipathdUnreachable")
        .says("hostNetwork=true");
    assert!(
        disk.paths()
            .iter()
            .all(|path| kernel_size(path) == 64 * MIB)
    );

    // A stand-in at the host's socket file, which agrees to everything and does nothing.
    let root = guest().temp_dir();
    let liar = sh(format!(
        r#"mkdir {root}/run; perl -MIO::Socket::UNIX -e '
             $SIG{{PIPE}} = "IGNORE";
             $server = IO::Socket::UNIX->new(Local => "{root}/run/multipathd.socket", Listen => 9);
             while ($client = $server->accept) {{
                 sysread $client, $_, 99; syswrite $client, pack("Q", 4) . "ok\n\0";
             }}' & echo $!"#
    ));
    eventually("the socket", || {
        guest().run(format!("test -S {root}/run/*")).success()
    });
    let deceived = fs.grow(&format!("--host-root {root}"));
    sh(format!("kill {liar}"));
    deceived
        .is("grow", Some("GrowFailed"), 1)
        .says("it measures 64Mi")
        .grew(&["scsi", "scsi"]);
    assert!(
        deceived.output.stderr.contains("growth failed"),
        "{deceived}"
    );

    fs.grow("")
        .at_max()
        .grew(&["multipath", "ext4"])
        .size(128 * MIB);
    fs.finish();
}
