//! Btrfs. Names in brackets are the xfstests with the same scenario.

use volgrow_lab::{MIB, eventually, unique};

use crate::support::*;

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn each_member_grows_under_its_own_id() {
    let [first, second, third] = [(); 3].map(|()| guest().scsi_disk(300 * MIB));
    let mut fs = Mounted::new(first.path(), "btrfs -m single");
    // The ids end up as 2 and 3, in the reverse order of the devices.
    sh(format!(
        "btrfs device add {1} {0}; btrfs device add {2} {0}; btrfs device remove {3} {0}",
        fs.dir,
        third.path(),
        second.path(),
        first.path()
    ));
    fs.device = second.path().into();
    second.resize(400 * MIB);
    third.resize(500 * MIB);

    fs.check("--to 900Mi")
        .can_grow()
        .layers(&["btrfs", "scsi", "scsi"])
        .size(600 * MIB);
    volgrow(format!("grow {}", third.path()))
        .at_max()
        .size(900 * MIB);
    // `btrfs filesystem show` would open other tests' filesystems too.
    for (disk, id, mib) in [(&third, 2, 500), (&second, 3, 400)] {
        let member = sh(format!(
            r"sync -f {}; btrfs inspect-internal dump-super {} |
                  awk '/^dev_item.(total_bytes|devid)/ {{ print $2 }}'",
            fs.dir,
            disk.path()
        ));
        assert_eq!(member, format!("{}\n{id}", mib * MIB));
    }
    fs.check("--to 1Gi").blocked("DeviceTooSmall");
    fs.finish();
}

/// With an active swap file, after a shrink and a trim, and through a subvolume. [btrfs/177, 217]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn it_grows_back_with_a_swap_file_through_a_subvolume() {
    let (disk, subvolume) = (guest().disk(600 * MIB), guest().temp_dir());
    let fs = Mounted::new(disk.path(), "btrfs");
    sh(format!(
        "cd {}; btrfs filesystem resize 300M .; fstrim .
         btrfs subvolume create sub; mount -o subvol=sub {} {subvolume}
         btrfs filesystem mkswapfile -s 16M swap; swapon swap",
        fs.dir,
        disk.path()
    ));
    let grown = volgrow(format!("grow {subvolume}"));
    sh(format!("swapoff {}/swap; umount {subvolume}", fs.dir));
    grown
        .at_max()
        .has("/grown/0/from", 300 * MIB)
        .size(600 * MIB);
    fs.finish();
}

/// The device is a plain device-mapper target, which is a base like any other. [btrfs/049]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_running_balance_blocks_growth_until_it_ends() {
    let (disk, name) = (guest().disk(1024 * MIB), unique("linear"));
    let table = |size: u64| format!("--table '0 {} linear {} 0'", size / 512, disk.path());
    sh(format!("dmsetup create {name} {}", table(400 * MIB)));
    let fs = Mounted::new(&format!("/dev/mapper/{name}"), "btrfs");
    fs.check("").at_max().layers(&["btrfs", "disk", "disk"]);
    let uuid = sh(format!("findmnt -no UUID {}", fs.dir));
    let operation = || {
        guest()
            .read(format!("/sys/fs/btrfs/{uuid}/exclusive_operation"))
            .unwrap()
    };

    // The balance cannot end while its device is suspended.
    sh(format!(
        "dmsetup reload {name} {}; dmsetup resume {name}; udevadm settle
         dmsetup suspend --nolockfs {name}; btrfs balance start --full-balance {} &",
        table(600 * MIB),
        fs.dir
    ));
    eventually("the balance to start", || operation() == "balance\n");
    let refused = fs.grow("");
    sh(format!("dmsetup resume {name}"));
    refused.blocked("BalanceRunning").grew(&[]);

    eventually("the balance to end", || operation() == "none\n");
    fs.grow("").at_max().size(600 * MIB);
    fs.finish();
}

/// An open descriptor would make an unmount of the bystander fail with EBUSY.
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn looking_up_a_device_opens_no_other_btrfs() {
    let devices = [(); 3].map(|()| guest().loop_device(320 * MIB, ""));
    let [bystander, meant] = [0, 1].map(|n| Mounted::new(devices[n].path(), "btrfs"));
    for (device, top) in [(&meant.device[..], "btrfs"), (devices[2].path(), "loop")] {
        let (answer, trace) = traced(format!("check {device}"));
        assert_eq!(answer.json["layers"][0]["kind"], top);
        assert!(!trace.contains(&format!("{}>", bystander.dir)), "{trace}");
    }
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_size_under_256_mib_is_refused_beforehand() {
    let disk = guest().disk(128 * MIB);
    let fs = Mounted::new(disk.path(), "btrfs");
    fs.check("").at_max().blockers(&[]);

    disk.resize(255 * MIB);
    fs.grow_in_vain("").blocked("BelowMinimumSize");
    let tool = guest().run(format!("btrfs filesystem resize max {}", fs.dir));
    assert!(!tool.success(), "{tool}");

    disk.resize(256 * MIB);
    fs.grow("").at_max().size(256 * MIB);
    fs.finish();
}
