//! The kinds of storage driver that people run. tests/README.md names the real ones.

use std::sync::Arc;

use crate::model::ControllerOutcome;
use crate::{
    Bus, Claim, Cluster, CsiVolume, Disk, Expand, GIB, LoopDevice, MIB, Mode, PASSPHRASE, Resizer,
    Source, TIB, unique,
};

/// How a driver lays a volume out, and what its two calls grow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    /// The controller rounds up to whole GiB. The node call runs the tool, with no rescan.
    CloudDisk,
    /// The same on SCSI, with sizes in MiB and no check, so the node call succeeds on the old size.
    StaleDisk,
    /// The node call rescans, waits, and runs the tool once. It fails on EBUSY or a short disk.
    SlowAndStrict,
    /// A raw SCSI disk, whose claim the resizer completes by itself.
    NoNodeStep,
    /// Only the node call extends the logical volume, and a repeated controller call drops that.
    NodeLocalPool,
    /// Multipath. The node call rescans the paths, and has multipathd resize the map.
    San,
    /// LUKS2, in legacy mode. Without its secret the node call skips that layer, and succeeds.
    Encrypted { secret: bool },
    /// A subvolume of a Btrfs on a loop file, which only the node call enlarges.
    Subvolume,
    /// A directory of an ext4 that is the volume's own.
    Subdirectory,
    /// A `local` PV on the node's own disk, with no driver and no limit.
    Directory,
}

const FAIL_IF_SHORT: &str = r#"[ $(blockdev --getsize64 "$DEVICE") -ge $BYTES ] || { echo the device is short >&2; exit 1; }"#;

impl Profile {
    /// NodeExpandVolume, as a script. `lower` is the disk's paths, or the loop device's file.
    fn node_call(self, lower: &str) -> String {
        let rescan =
            format!("for path in {lower}; do echo 1 >/sys/block/${{path##*/}}/device/rescan; done");
        match self {
            Self::CloudDisk => format!("grow_tool; {FAIL_IF_SHORT}"),
            Self::SlowAndStrict => format!("{rescan}; sleep 6; {FAIL_IF_SHORT}; grow_tool"),
            Self::NoNodeStep | Self::Directory => "exit 1".into(),
            // It goes by the size that its controller recorded, not by the one that kubelet passes.
            Self::NodeLocalPool => {
                format!("lvextend -q -L $(((BYTES + {GIB} - 1) / {GIB}))g $DEVICE; grow_tool")
            }
            Self::San => format!(
                "{rescan}; multipathd resize map ${{DEVICE##*/}} | grep -x ok; {FAIL_IF_SHORT}; grow_tool"
            ),
            Self::Encrypted { secret: true } => {
                format!("printf {PASSPHRASE} | cryptsetup resize --key-file - $DEVICE; grow_tool")
            }
            Self::Encrypted { secret: false } | Self::StaleDisk | Self::Subdirectory => {
                "grow_tool".into()
            }
            Self::Subvolume => {
                format!("truncate -s '>'$BYTES {lower}; losetup -c $DEVICE; grow_tool")
            }
        }
    }

    /// The size that its controller gives for a request.
    pub fn rounded(self, request: u64) -> u64 {
        match self {
            Self::CloudDisk | Self::NodeLocalPool => request.next_multiple_of(GIB),
            _ => request.next_multiple_of(MIB),
        }
    }
}

/// A volume that a driver of some kind has made. Pass it to [`Namespace::claim`](crate::Namespace::claim).
pub struct Provisioned {
    profile: Profile,
    source: Source,
    csi: Option<CsiVolume>,
    /// The one that the controller grows.
    disk: Option<Arc<Disk>>,
    _pool: Option<Disk>,
    _loop_device: Option<LoopDevice>,
}

impl Cluster {
    pub fn provision(&self, profile: Profile, bytes: u64) -> Provisioned {
        let (guest, directory) = (self.guest(), unique("/var/lib/volume"));
        let mut made = Provisioned {
            profile,
            source: Source::local(&directory),
            csi: None,
            disk: None,
            _pool: None,
            _loop_device: None,
        };
        let mut plug = |bus| {
            let disk = made
                .disk
                .insert(Arc::new(guest.new_disk(bytes).bus(bus).plug()));
            (disk.path().to_owned(), disk.paths().join(" "))
        };
        let (device, lower) = match profile {
            Profile::CloudDisk | Profile::Subdirectory => plug(Bus::Virtio),
            Profile::StaleDisk | Profile::SlowAndStrict | Profile::NoNodeStep => plug(Bus::Scsi),
            Profile::San => plug(Bus::Multipath(2)),
            Profile::Encrypted { .. } => {
                let (disk, paths) = plug(Bus::Virtio);
                (guest.luks(&disk, "--luks2-keyslots-size 1M", ""), paths)
            }
            Profile::NodeLocalPool => {
                let pool = made._pool.insert(guest.disk(TIB));
                let group = guest.node_volume_group(&[pool.path()]);
                (group.volume("data", bytes), String::new())
            }
            Profile::Subvolume => {
                let device = made._loop_device.insert(guest.loop_device(bytes, ""));
                (device.path().into(), device.file().into())
            }
            Profile::Directory => {
                guest.sh(format!("mkdir {directory}"));
                return made;
            }
        };

        let volume = self.csi_volume(&device);
        let with_subtree = |filesystem: &str, make: &str| {
            volume.publish_subtree("data");
            format!(
                "mkfs.{filesystem} -q {device}; mkdir {directory}; mount {device} {directory}
                 {make} {directory}/data; umount {directory}"
            )
        };
        let format = match profile {
            Profile::NoNodeStep => ":".into(),
            Profile::Subvolume => with_subtree("btrfs", "btrfs -q subvolume create"),
            Profile::Subdirectory => with_subtree("ext4", "mkdir"),
            _ => format!("mkfs.ext4 -q {device}"),
        };
        // udev revalidates a disk that was written to, and would notice a resize that came first.
        guest.sh(format!("{format}; udevadm settle"));
        volume.on_expand(Expand::Script(profile.node_call(&lower)));
        (made.source, made.csi) = (Source::from(&volume), Some(volume));
        made
    }
}

impl Provisioned {
    #[track_caller]
    pub fn csi(&self) -> &CsiVolume {
        self.csi.as_ref().expect("a driver")
    }

    #[track_caller]
    pub fn disk(&self) -> &Disk {
        self.disk.as_ref().expect("a disk of its own")
    }

    /// Starts the resizer, with this driver's controller behind it.
    pub fn resizer(&self, claim: &Claim) -> Resizer {
        let (profile, disk, mut granted) = (self.profile, self.disk.clone(), 0);
        let mode = match profile {
            Profile::Encrypted { .. } => Mode::Legacy,
            _ => Mode::Recovery,
        };
        claim.resizer_with(mode, move |request| {
            let size = profile.rounded(request).max(granted);
            let is_repeated = std::mem::replace(&mut granted, size) == size;
            disk.iter().for_each(|disk| disk.resize(size));
            let node_step = match profile {
                Profile::NoNodeStep => false,
                Profile::NodeLocalPool => !is_repeated,
                _ => true,
            };
            ControllerOutcome::Done { size, node_step }
        })
    }
}

impl From<&Provisioned> for Source {
    fn from(volume: &Provisioned) -> Self {
        volume.source.clone()
    }
}
