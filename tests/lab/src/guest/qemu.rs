//! The virtual machine's hardware.

use std::process::Command;

use crate::host::{Sandbox, installed};

/// Hot-plugged virtio disks take the slots of these PCI bridges.
const BRIDGES: u8 = 3;
pub(crate) const SCSI_CONTROLLERS: usize = 4;

/// Every free `(bridge, slot)`.
pub(super) fn pci_slots() -> impl Iterator<Item = (u8, u8)> {
    (1..32).flat_map(|slot| (1..=BRIDGES).map(move |bridge| (bridge, slot)))
}

pub(super) fn command(sandbox: &Sandbox) -> Command {
    let image = installed("guest");
    // KVM is a choice, never a guess: under some hypervisors /dev/kvm opens and the guest hangs.
    let accel = std::env::var("VOLGROW_LAB_ACCEL")
        .unwrap_or("tcg".into())
        .to_lowercase();
    // Newer models make Linux copy memory with instructions that are slow to emulate.
    let cpu = if accel == "kvm" { "host" } else { "Nehalem" };
    let root = image
        .join("root.img")
        .display()
        .to_string()
        .replace(',', ",,");

    let mut qemu = sandbox.command("qemu-system-x86_64");
    qemu.env("TMPDIR", sandbox.path(""))
        .args(["-nodefaults", "-no-reboot", "-display", "none"])
        .args(["-accel", &accel, "-cpu", cpu, "-smp", "2", "-m", "3G"])
        .arg("-kernel")
        .arg(image.join("kernel"))
        .arg("-initrd")
        .arg(image.join("initrd"))
        .args(["-append", KERNEL_ARGUMENTS])
        .args(["-serial", "file:console.log"])
        .args(["-qmp", "unix:qmp.sock,server=on,wait=off"])
        .args([
            "-drive",
            &format!("file={root},format=raw,if=virtio,snapshot=on"),
        ])
        .args([
            "-virtfs",
            "local,path=share,mount_tag=lab,security_model=none",
        ])
        .args([
            "-chardev",
            "socket,id=channel,path=channel.sock,server=on,wait=off",
        ])
        .args([
            "-device",
            "virtio-serial",
            "-device",
            "virtserialport,chardev=channel",
        ])
        .args(["-device", "virtio-rng-pci"]);
    for bridge in 1..=BRIDGES {
        qemu.args([
            "-device",
            &format!("pci-bridge,id=bridge{bridge},chassis_nr={bridge}"),
        ]);
    }
    for controller in 0..SCSI_CONTROLLERS {
        // Without param_change the guest is not told of a new size, as on most real SCSI buses.
        let slot = 0x10 + controller;
        qemu.args([
            "-device",
            &format!("virtio-scsi-pci,id=scsi{controller},addr={slot:x},param_change=off"),
        ]);
    }
    qemu
}

/// Beyond the console, these drop hardening and self-tests that are slow under emulation.
/// `norandmaps` saves the most: programs start much sooner when their addresses stay the same.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off \
    init_on_alloc=0 cryptomgr.notests audit=0 apparmor=0 nowatchdog no_timer_check tsc=reliable norandmaps";
