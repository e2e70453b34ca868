//! Volume groups, made with the guest's own lvm2.

use crate::{Guest, MIB, unique};

/// A volume group. Dropping its [`Disk`](crate::Disk)s takes its volumes down.
pub struct VolumeGroup {
    guest: Guest,
    name: String,
    /// Where lvm finds its configuration.
    directory: String,
}

impl Guest {
    /// A group that has an lvm configuration of its own, so that it shares no device and no lock
    /// with another test.
    pub fn volume_group(&self, devices: &[&str]) -> VolumeGroup {
        let group = VolumeGroup::named(self, &unique("vg"), devices);
        group.create_on(devices);
        group
    }

    /// A group under the guest's default configuration, which is the one that an agent uses.
    pub fn node_volume_group(&self, devices: &[&str]) -> VolumeGroup {
        let group = VolumeGroup {
            guest: self.clone(),
            name: unique("vg"),
            directory: "/etc/lvm".into(),
        };
        group.create_on(devices);
        group
    }
}

impl VolumeGroup {
    /// A group that exists already, or is yet to be made, with a configuration of its own.
    pub fn named(guest: &Guest, name: &str, devices: &[&str]) -> Self {
        let group = Self {
            guest: guest.clone(),
            name: name.into(),
            directory: unique("/run/lvm-test"),
        };
        group.see_only(devices);
        group
    }

    fn create_on(&self, devices: &[&str]) {
        self.sh(format!("vgcreate -q {} {}", self.name, devices.join(" ")));
    }

    /// Sets the devices that lvm looks at.
    pub fn see_only(&self, devices: &[&str]) {
        let directory = &self.directory;
        let accepted: String = (devices.iter().flat_map(|it| ["\"a|^", it, "$|\", "])).collect();
        self.guest.write(
            format!("{directory}/lvm.conf"),
            format!(
                "devices {{ global_filter = [{accepted}\"r|.*|\"] hints = \"none\" }}
                 global {{ locking_dir = \"{directory}/locks\" }}"
            ),
        );
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Variables for `env`, with which a program finds lvm and this group.
    pub fn environment(&self) -> String {
        format!("LVM_SYSTEM_DIR={} PATH=/usr/sbin", self.directory)
    }

    /// The start of a script in which lvm sees this group, and `$vg` is its name.
    pub fn prelude(&self) -> String {
        format!("export LVM_SYSTEM_DIR={} vg={}", self.directory, self.name)
    }

    /// Runs a script after the [`prelude`](Self::prelude).
    #[track_caller]
    pub fn sh(&self, script: impl AsRef<str>) -> String {
        (self.guest).sh(format!("{}\n{}", self.prelude(), script.as_ref()))
    }

    /// Makes a linear volume, and returns its device.
    pub fn volume(&self, name: &str, bytes: u64) -> String {
        self.volume_with(name, &format!("-L {}m", bytes / MIB))
    }

    /// Makes a volume with these options of `lvcreate`, and returns its device.
    pub fn volume_with(&self, name: &str, options: &str) -> String {
        self.sh(format!("lvcreate -q -y -n {name} {options} $vg"));
        format!("/dev/{}/{name}", self.name)
    }

    pub fn free(&self) -> u64 {
        let free = self.sh("vgs --nolocking --noheadings --units b --nosuffix -o vg_free $vg");
        free.parse().unwrap()
    }

    /// The number that each change to the group's metadata raises.
    pub fn sequence_number(&self) -> String {
        self.sh("vgs --nolocking --noheadings -o vg_seqno $vg")
    }

    /// Where a volume's extents lie, in the metadata and in the kernel.
    pub fn layout_of(&self, volume: &str) -> String {
        self.sh(format!(
            "lvs --noheadings -o lv_uuid,seg_start_pe,seg_le_ranges $vg/{volume}
             dmsetup table /dev/$vg/{volume}"
        ))
    }

    /// docs/lvm.md's remedy for metadata that a power cut has torn.
    #[track_caller]
    pub fn repair_from(&self, backup: &str, device: &str) {
        self.sh(format!("pvck --repair --yes --file {backup} {device}"));
    }

    /// LVM's own checker is content.
    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.sh("vgck $vg 2>&1"), "");
    }
}
