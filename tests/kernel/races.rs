//! What changes between the plan and the call.

use volgrow_lab::{MIB, eventually, unique};

use crate::support::*;

kernel_tests! {
    ext4_grown_further_by_its_tool_is_left_so => yields_to_the_tool("ext4", "resize2fs $device");
    xfs_grown_further_by_its_tool_is_left_so => yields_to_the_tool("xfs", "xfs_growfs $dir");
    ext4_mounted_in_anothers_place_is_left_alone => ignores_a_replacement("ext4");
    btrfs_mounted_in_anothers_place_is_left_alone => ignores_a_replacement("btrfs");
    btrfs_grown_further_by_its_tool_is_left_so =>
        yields_to_the_tool("btrfs", "btrfs filesystem resize max $dir");
}

/// Runs `volgrow grow`, and holds it for `meanwhile` when it has planned its first step.
fn overtaken(arguments: &str, meanwhile: impl FnOnce()) -> Answer {
    // Its first write is the log record that announces the step.
    held_at("write", "", arguments, meanwhile)
}

/// Holds `volgrow grow` after the first such system call that strace's `filter` lets through.
fn held_at(call: &str, filter: &str, arguments: &str, meanwhile: impl FnOnce()) -> Answer {
    let log = unique("/run/trace");
    let strace =
        format!("strace -f -o {log} {filter} -e trace={call} -e inject={call}:signal=STOP:when=1");
    std::thread::scope(|scope| {
        let grow = scope.spawn(|| volgrow_under(&strace, format!("grow {arguments}")));
        let process = eventually("volgrow to stop", || {
            let trace = guest().read(&log)?;
            let line = trace.lines().find(|line| line.contains("stopped by"))?;
            line.split(' ').next().map(String::from)
        });
        meanwhile();
        sh(format!("kill -CONT {process}"));
        grow.join().unwrap()
    })
}

/// The outdated size lies in XFS's last group, where the call would shrink.
fn yields_to_the_tool(kind: &str, tool: &str) {
    let disk = guest().disk(320 * MIB);
    let fs = Mounted::new(disk.path(), kind);
    disk.resize(336 * MIB);
    let answer = overtaken(&fs.dir, || {
        disk.resize(352 * MIB);
        sh(format!("device={} dir={}; {tool}", fs.device, fs.dir));
    });
    answer.at_max().grew(&[kind]).has("/grown/0/to", 352 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn no_refresh_follows_storage_that_shrinks_at_the_last_moment() {
    let keeps_its_size = |device: &str, resize: &dyn Fn(u64)| {
        resize(128 * MIB);
        overtaken(device, || resize(32 * MIB))
            .is("blocked", Some("GrowFailed"), 1)
            .says("now has only 32Mi");
        assert_eq!(kernel_size(device), 64 * MIB);
    };
    let scsi = guest().scsi_disk(64 * MIB);
    keeps_its_size(scsi.path(), &|size| scsi.resize(size));
    let file = guest().loop_device(64 * MIB, "");
    keeps_its_size(file.path(), &|size| file.resize(size));
    let nvme = guest().nvme(64 * MIB, 1);
    keeps_its_size(nvme.path(), &|size| nvme.resize(size));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_mapping_that_another_has_locked_suspended_or_grown_is_left_so() {
    let disk = guest().disk(66 * MIB);
    let mapping = guest().luks(disk.path(), "--type luks1", "");
    disk.resize(98 * MIB);
    volgrow_under(&format!("flock {mapping}"), format!("grow {mapping}"))
        .is("grow", Some("ResizeBusy"), 4)
        .size(64 * MIB);

    let refused = overtaken(&mapping, || {
        sh(format!("udevadm settle; dmsetup suspend {mapping}"));
    });
    sh(format!("dmsetup resume {mapping}"));
    refused.blocked("ResizeBusy").size(64 * MIB);

    let answer = overtaken(&mapping, || {
        disk.resize(130 * MIB);
        volgrow(format!("grow {mapping}")).at_max();
    });
    answer.at_max().has("/grown/0/to", 128 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_partition_does_not_grow_over_one_added_meanwhile() {
    let disk = guest().disk(128 * MIB);
    let device = disk.path();
    let partition = guest().partition(device, "label: gpt\n,32MiB").remove(0);
    let fs = Mounted::new(&partition, "ext4");
    let answer = overtaken(&format!("{} --grow-partition", fs.dir), || {
        sh(format!(
            "echo 65MiB,16MiB | sfdisk -q --append --no-reread --no-tell-kernel {device}"
        ));
    });
    answer.is("grow", Some("ResizeBusy"), 4).size(32 * MIB);
    fs.grow("--grow-partition").at_max().size(64 * MIB);
    fs.finish_with("--grow-partition");
}

/// The new mount usually gets the id of the old.
fn ignores_a_replacement(kind: &str) {
    let [meant, other] = [(); 2].map(|()| guest().disk(256 * MIB).formatted(kind));
    let (dir, (first, second)) = (guest().temp_dir(), (meant.path(), other.path()));
    sh(format!("mount {first} {dir}"));
    other.resize(512 * MIB);
    let replace = || drop(sh(format!("umount {dir}; mount {second} {dir}")));
    // It looks the path up when it has read the mount table.
    held_at("readlink", &format!("-P {dir}"), &dir, replace).unknown("MountChanged");
    volgrow(format!("check {dir}")).can_grow().size(256 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn no_size_for_xfs_waits_in_the_kernel_for_a_thaw() {
    let disk = guest().disk(320 * MIB);
    let fs = Mounted::new(disk.path(), "xfs");
    let (dir, log) = (&fs.dir, unique("/run/trace"));
    disk.resize(336 * MIB);
    sh(format!("fsfreeze --freeze {dir}"));
    let strace = format!("strace -f -o {log} -e trace=ioctl,fremovexattr -e raw=ioctl");
    let frozen = std::thread::scope(|scope| {
        let grow = scope.spawn(|| volgrow_under(&strace, format!("grow {dir}")));
        let waiting =
            |trace: &String| trace.contains("fremovexattr") || trace.contains("0x4010586e");
        eventually("the call to block in the kernel", || {
            let trace = guest().read(&log).filter(waiting)?;
            let pid = trace.lines().last()?.split(' ').next()?;
            (guest().read(format!("/proc/{pid}/stat"))).filter(|stat| stat.contains(") D "))
        });
        let trace = guest().read(&log).unwrap();
        sh(format!("fsfreeze --unfreeze {dir}"));
        grow.join().unwrap().at_max().size(336 * MIB);
        trace
    });
    assert!(!frozen.contains("0x4010586e"), "{frozen}");
    fs.finish();
}
