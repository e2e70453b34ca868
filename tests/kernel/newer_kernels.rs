//! These need scsi_debug's error injection, from Linux 6.7. `scripts/test` leaves them out on
//! older kernels, and on arm64.

use volgrow_lab::{Guest, MIB};

#[test]
#[ignore = "needs the lab: scripts/test kernels"]
fn a_standby_path_is_healthy_and_is_spared_the_rescan_that_would_empty_it() {
    // The module's settings are the whole machine's.
    let guest = Guest::boot();
    let found = guest.sh(format!(
        "modprobe -a dm_multipath dm_round_robin; mount -t debugfs none /sys/kernel/debug
         modprobe scsi_debug dev_size_mb=64 add_host=2; udevadm wait --timeout=60 /dev/sda /dev/sdb
         dmsetup create map --uuid mpath-map --table '0 {} multipath 0 0 1 1 round-robin 0 2 1 /dev/sda 1 /dev/sdb 1'
         udevadm settle; echo /sys/kernel/debug/scsi_debug/$(ls /sys/block/sdb/device/scsi_device)/error",
        64 * MIB / 512
    ));
    // READ CAPACITY, in both forms, fails with NOT READY and this qualifier.
    let refuse = |qualifier: &str| {
        guest.sh(format!(
            "for code in 0x25 0x9e; do echo 2 1 $code 0 0 2 2 4 {qualifier} >{found}; done"
        ));
        guest.run("volgrow grow /dev/mapper/map -o json").json()
    };

    assert_eq!(refuse("0xc")["blockers"][0]["reason"], "PathDown");
    guest.sh(format!(
        "for code in 0x25 0x9e; do echo - 2 $code >{found}; done"
    ));
    let at_rest = refuse("0xb");
    assert_eq!(at_rest["verdict"], "at-max", "{at_rest}");
    assert!(
        !at_rest["blockers"].to_string().contains("Path"),
        "{at_rest}"
    );
    let rescanned = guest.sh("echo 1 >/sys/block/sdb/device/rescan; cat /sys/block/sdb/size");
    assert_eq!(rescanned, "0");
}
