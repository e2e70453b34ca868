//! A size query must not be what starts the kernel's error recovery.

use volgrow_lab::{MIB, unique};

use crate::support::*;

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_scsi_query_waits_at_least_as_long_as_the_disks_own_commands() {
    let disk = guest().scsi_disk(64 * MIB);
    let (device, log) = (disk.path(), unique("/run/trace"));
    for (seconds, expected) in [(180, "timeout=180000,"), (30, "timeout=60000,")] {
        sh(format!(
            "echo {seconds} >/sys/block/{}/device/timeout",
            &device[5..]
        ));
        let strace = format!("strace -f -e trace=ioctl -o {log}");
        volgrow_under(&strace, format!("check {device}")).at_max();
        let trace = guest().read(&log).unwrap();
        let mut queries = trace.lines().filter(|line| line.contains("SG_IO"));
        assert!(
            queries.clone().count() > 0 && queries.all(|line| line.contains(expected)),
            "{trace}"
        );
    }
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_nvme_target_that_stalls_for_15_s_keeps_its_connection() {
    let disk = guest().nvme(64 * MIB, 1);
    let device = disk.path();
    let controller = sh(format!(
        "dirname /sys/block/{}/device/*/rescan_controller",
        &device[5..]
    ));
    let port = sh(format!("grep -oP 'trsvcid=\\K[0-9]+' {controller}/address"));
    disk.resize(128 * MIB);

    let rule = format!("INPUT -p tcp --dport {port} -j DROP");
    let stall = format!("udevadm settle; iptables -A {rule}; (sleep 15; iptables -D {rule}) &\n");
    volgrow_under(&stall, format!("check {device}")).can_grow();
    let name = controller.rsplit('/').next().unwrap();
    let log = sh(format!(
        "dmesg | grep 'nvme {name}:' | tac | sed '/new ctrl/q'"
    ));
    assert!(!log.contains("error recovery"), "{log}");
}
