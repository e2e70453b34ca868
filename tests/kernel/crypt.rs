//! dm-crypt.

use volgrow_lab::{MIB, PASSPHRASE, unique};

use crate::support::*;

/// A LUKS2 header of 2 MiB, as LUKS1 has.
const LUKS2: &str = "--type luks2 --offset 4096";

kernel_tests! {
    luks1_grows_without_a_secret => grows_without_a_secret("--type luks1", "--allow-discards");
    luks2_outside_the_keyring_grows_without_a_secret =>
        grows_without_a_secret(&format!("{LUKS2} --sector-size 4096"), "--disable-keyring");
}

fn table(mapping: &str) -> Vec<String> {
    sh(format!("dmsetup table --showkeys {mapping}"))
        .split(' ')
        .map(String::from)
        .collect()
}

fn grows_without_a_secret(format: &str, open: &str) {
    let disk = guest().scsi_disk(66 * MIB);
    let mapping = guest().luks(disk.path(), format, open);
    let fs = Mounted::new(&mapping, "ext4");
    fs.check("--to 66Mi")
        .at_max()
        .size(64 * MIB)
        .has("/coverage/inUse", 66 * MIB);
    let before = table(&mapping);

    disk.resize(130 * MIB + 512);
    let grown = fs.grow("");
    grown
        .at_max()
        .grew(&["scsi", "crypt", "ext4"])
        .size(128 * MIB);
    assert_eq!(table(&mapping)[2..], before[2..]);
    let key = &before[4];
    assert!(
        key.len() >= 64 && !grown.to_string().contains(&key[..16]),
        "{grown}"
    );
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn default_luks2_grows_beneath_and_names_the_command_for_the_rest() {
    let disk = guest().scsi_disk(66 * MIB);
    let fs = Mounted::new(&guest().luks(disk.path(), LUKS2, ""), "ext4");
    fs.check("").at_max().blockers(&["PassphraseNeeded"]);
    fs.check("--to 130Mi").blocked("DeviceTooSmall");

    disk.resize(130 * MIB);
    let partial = fs.grow("--to 130Mi");
    partial
        .blocked("PassphraseNeeded")
        .grew(&["scsi"])
        .has("/coverage/inUse", 66 * MIB);
    fs.grow_in_vain("").blocked("PassphraseNeeded");
    sh(format!(
        "echo {PASSPHRASE} | {}",
        partial.message().split('`').nth(1).unwrap()
    ));
    fs.grow("--to 130Mi")
        .at_max()
        .grew(&["ext4"])
        .size(128 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_plain_mapping_grows_unless_its_disk_is_shared() {
    let (disk, name, neighbour) = (guest().disk(128 * MIB), unique("plain"), unique("linear"));
    let device = disk.path();
    sh(format!(
        "echo {PASSPHRASE} | cryptsetup open --type plain --size 131072 {device} {name}
         dmsetup create {neighbour} --table '0 131072 linear {device} 131072'"
    ));
    let fs = Mounted::new(&format!("/dev/mapper/{name}"), "ext4");
    fs.grow_in_vain("")
        .at_max()
        .layers(&["ext4", "crypt"])
        .size(64 * MIB);

    sh(format!("dmsetup remove --retry {neighbour}"));
    fs.grow("")
        .at_max()
        .grew(&["crypt", "ext4"])
        .size(128 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn integrity_is_refused_and_its_tags_are_no_shortfall() {
    let disk = guest().disk(48 * MIB);
    let format = format!("{LUKS2} --integrity hmac-sha256 --sector-size 4096");
    let fs = Mounted::new(
        &guest().luks(disk.path(), &format, "--disable-keyring"),
        "ext4",
    );
    let found = fs.check("--to 48Mi");
    found
        .at_max()
        .layers(&["ext4", "crypt", "integrity", "disk"])
        .blockers(&["IntegrityProtected"]);
    disk.resize(128 * MIB);
    fs.grow_in_vain("").blocked("IntegrityProtected");
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn reencryption_is_refused() {
    let disk = guest().disk(80 * MIB);
    let fs = Mounted::new(
        &guest().luks(disk.path(), "--type luks2", "--disable-keyring"),
        "ext4",
    );
    sh(format!(
        "printf {PASSPHRASE} | cryptsetup reencrypt -q --init-only --key-file - --pbkdf pbkdf2 \
         --pbkdf-force-iterations 1000 {}",
        disk.path()
    ));
    disk.resize(160 * MIB);
    fs.grow_in_vain("").blocked("Reencrypting").size(64 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_detached_header_is_refused() {
    let (disk, header) = (guest().disk(64 * MIB), unique("/var/tmp/header"));
    let (format, open) = (
        format!("--header {header}"),
        format!("--header {header} --disable-keyring"),
    );
    let fs = Mounted::new(&guest().luks(disk.path(), &format, &open), "ext4");
    disk.resize(128 * MIB);
    fs.grow_in_vain("").blocked("UnsupportedLuksHeader");
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_suspended_mapping_stays_suspended() {
    let disk = guest().disk(66 * MIB);
    let mapping = guest().luks(disk.path(), "--type luks1", "");
    disk.resize(130 * MIB);
    sh(format!("udevadm settle; dmsetup suspend {mapping}"));
    let refused = volgrow(format!("grow {mapping}"));
    sh(format!("dmsetup resume {mapping}"));
    refused.blocked("ResizeBusy").grew(&[]);
    volgrow(format!("grow {mapping}")).at_max().size(128 * MIB);
}
