//! A claim on each kind of stack, with a writer, and the promises about it.

use jiff::Timestamp;
use serde_json::Value;
use volgrow_lab::{
    Bus, Claim, Cluster, CsiVolume, Disk, Expand, Guest, MIB, Mode, Namespace, Pod, Source,
    StatefulSet, bytes_of, eventually, unique,
};

pub const FIRST_SIZE: u64 = 320 * MIB;
pub const STEP: u64 = 32 * MIB;
const LIMIT: &str = "300Gi";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stack {
    Virtio,
    Scsi,
    Raw,
    Loop,
    Nvme,
    Gpt,
    Mbr,
    Lvm,
    LuksOnMultipath,
    /// A plain device-mapper table, in which a test can put bad sectors.
    Mapped,
    /// A `local` PV, whose logical volume the agent extends.
    LocalLvm,
    /// The agent raises its request, to the size that its StatefulSet declares.
    Replica,
}

impl Stack {
    pub const ALL: [Self; 12] = [
        Self::Virtio,
        Self::Scsi,
        Self::Raw,
        Self::Loop,
        Self::Nvme,
        Self::Gpt,
        Self::Mbr,
        Self::Lvm,
        Self::LuksOnMultipath,
        Self::Mapped,
        Self::LocalLvm,
        Self::Replica,
    ];

    /// Whether a round begins with the controller's half done.
    pub fn starts_pending(self) -> bool {
        !matches!(self, Self::LocalLvm | Self::Replica)
    }

    pub fn filesystem(self) -> Option<&'static str> {
        match self {
            Self::Raw => None,
            Self::Scsi | Self::Nvme | Self::Gpt | Self::Lvm | Self::LocalLvm => Some("ext4"),
            Self::Virtio | Self::LuksOnMultipath | Self::Mapped | Self::Replica => Some("xfs"),
            Self::Loop => Some("btrfs"),
            Self::Mbr => Some("ext3"),
        }
    }
}

/// The storage system's side of a volume.
pub struct Storage {
    pub device: String,
    pub paths: Vec<String>,
    /// A partition that lies before the volume's.
    neighbour: Option<String>,
    resize: Box<dyn Fn(u64) + Send + Sync>,
}

impl Storage {
    fn new(guest: &Guest, stack: Stack) -> Self {
        let plug = |bus, bytes| guest.new_disk(bytes).bus(bus).plug();
        let plain = |device: String, resize| Self {
            device,
            paths: Vec::new(),
            neighbour: None,
            resize,
        };
        let on_disk = |device: String, disk: Disk, overhead: u64| Self {
            paths: disk.paths().into(),
            ..plain(device, Box::new(move |bytes| disk.resize(bytes + overhead)))
        };
        let guest = guest.clone();
        match stack {
            Stack::Virtio | Stack::Scsi | Stack::Raw | Stack::Replica => {
                let disk = plug(
                    if stack == Stack::Virtio {
                        Bus::Virtio
                    } else {
                        Bus::Scsi
                    },
                    FIRST_SIZE,
                );
                on_disk(disk.path().into(), disk, 0)
            }
            Stack::Loop => {
                let device = guest.loop_device(FIRST_SIZE, "");
                plain(
                    device.path().into(),
                    Box::new(move |bytes| device.resize(bytes)),
                )
            }
            Stack::Nvme => {
                let namespace = guest.nvme(FIRST_SIZE, 2);
                plain(
                    namespace.path().into(),
                    Box::new(move |bytes| namespace.resize(bytes)),
                )
            }
            Stack::Gpt | Stack::Mbr => {
                let (disk, label) = (
                    plug(Bus::Scsi, FIRST_SIZE + 4 * MIB),
                    if stack == Stack::Gpt { "gpt" } else { "dos" },
                );
                let partitions = guest.partition(
                    disk.path(),
                    &format!("label: {label}\n1MiB,1MiB\n2MiB,320MiB"),
                );
                guest.sh(format!("head -c 1M /dev/urandom >{}", partitions[0]));
                Self {
                    neighbour: Some(partitions[0].clone()),
                    ..on_disk(partitions[1].clone(), disk, 4 * MIB)
                }
            }
            Stack::LuksOnMultipath => {
                let disk = plug(Bus::Multipath(2), FIRST_SIZE);
                on_disk(guest.luks(disk.path(), "--type luks1", ""), disk, 0)
            }
            Stack::Lvm => {
                let disk = plug(Bus::Virtio, 1024 * FIRST_SIZE);
                let group = guest.volume_group(&[disk.path()]);
                let device = group.volume("data", FIRST_SIZE);
                let extend = move |bytes| {
                    group.sh(format!("lvextend -q -L {bytes}b $vg/data {}", disk.path()));
                };
                plain(device, Box::new(extend))
            }
            Stack::LocalLvm => {
                let disk = plug(Bus::Virtio, 1024 * FIRST_SIZE);
                let group = guest.node_volume_group(&[disk.path()]);
                group.sh("vgchange -q --addtag volgrow $vg");
                let keep_plugged = move |_| _ = disk.path();
                plain(group.volume("data", FIRST_SIZE), Box::new(keep_plugged))
            }
            Stack::Mapped => {
                let (disk, name) = (plug(Bus::Virtio, 1024 * FIRST_SIZE), unique("mapped"));
                let (device, paths) = (format!("/dev/mapper/{name}"), disk.paths().into());
                guest.sh(format!(
                    "dmsetup create {name} --table '0 {} linear {} 0'",
                    FIRST_SIZE / 512,
                    disk.path()
                ));
                // While the file exists, the new space is unreadable.
                let load = move |bytes: u64| {
                    let (all, old, disk) = (bytes / 512, (bytes - STEP) / 512, disk.path());
                    guest.sh(format!(
                        "new='linear {disk} {old}'; [ ! -e /run/bad-sectors ] || new=error
                         dmsetup load {name} <<<\"0 {old} linear {disk} 0\n{old} {} $new\"
                         dmsetup resume --nolockfs {name}",
                        all - old
                    ));
                };
                Self {
                    paths,
                    ..plain(device, Box::new(load))
                }
            }
        }
    }

    pub fn resize(&self, bytes: u64) {
        (self.resize)(bytes);
    }
}

/// The fields are in the order in which they must be dropped.
pub struct Volume {
    pub pod: Pod,
    pub claim: Claim,
    set: Option<StatefulSet>,
    _source: Option<CsiVolume>,
    pub storage: Storage,
    pub stack: Stack,
    /// Where the pod's volume is on the node.
    pub mount: String,
    /// What the pod saw after the last round.
    seen: u64,
    /// The used and the free space in the last round's report.
    reported: u64,
    /// Whether a new pod has mounted it since that report.
    pub is_remounted: bool,
    /// When the storage was first told to have each size.
    pub arrivals: std::sync::Mutex<Vec<(Timestamp, u64)>>,
    hashes: String,
}

impl Volume {
    pub fn new(cluster: &Cluster, ns: &Namespace, stack: Stack) -> Self {
        let (guest, storage) = (cluster.guest(), Storage::new(cluster.guest(), stack));
        if let Some(filesystem) = stack.filesystem() {
            guest.sh(format!("mkfs.{filesystem} -q {}", storage.device));
        }
        let driver = (stack != Stack::LocalLvm).then(|| cluster.csi_volume(&storage.device));
        driver.iter().for_each(|it| it.on_expand(Expand::Nothing));
        let source = (driver.as_ref()).map_or_else(|| Source::local(&storage.device), Source::from);
        let set = (stack == Stack::Replica).then(|| ns.stateful_set(1, FIRST_SIZE));
        let (claim, pod) = match &set {
            Some(set) => {
                set.annotate_class("volgrow.io/statefulset-limit", LIMIT);
                let claim = set.provide(0, source);
                set.create();
                claim.wait_until_bound();
                (claim, set.pod(0))
            }
            None => {
                let claim = (ns.claim(source, FIRST_SIZE))
                    .class_annotation("volgrow.io/grow-partition", "true");
                let claim = match stack {
                    Stack::Raw => claim.block(),
                    Stack::LocalLvm => claim.class_annotation("volgrow.io/lvm-limit", LIMIT),
                    _ => claim,
                };
                let claim = claim.create();
                let pod = claim.pod().create();
                (claim, pod)
            }
        };
        pod.wait_until_writing();
        let mut volume = Self {
            mount: pod.volume_on_node(),
            seen: pod.size(),
            arrivals: vec![(Timestamp::MIN, FIRST_SIZE)].into(),
            hashes: String::new(),
            reported: 0,
            is_remounted: false,
            _source: driver,
            set,
            pod,
            claim,
            storage,
            stack,
        };
        if stack != Stack::Raw {
            guest.sh(format!(
                "cd {}; head -c 1M /dev/urandom >known; sync known",
                volume.mount
            ));
        }
        volume.hashes = guest.sh(volume.hashing(&volume.mount));
        volume
    }

    fn hashing(&self, dir: &str) -> String {
        let neighbour = self
            .storage
            .neighbour
            .as_ref()
            .map(|device| format!("dd if={device} iflag=direct bs=1M | md5sum"));
        let known = self
            .stack
            .filesystem()
            .map(|_| format!("md5sum <{dir}/known"));
        neighbour
            .into_iter()
            .chain(known)
            .collect::<Vec<_>>()
            .join("; ")
    }

    pub fn enlarge(&self, bytes: u64) {
        self.arrivals
            .lock()
            .unwrap()
            .push((Timestamp::now(), bytes));
        self.storage.resize(bytes);
    }

    /// Takes the step that sets the agent to work.
    pub fn hand_over(&self, size: u64) {
        if let Some(set) = &self.set {
            set.annotate("size.volgrow.io/data", size.to_string());
        } else if self.stack == Stack::LocalLvm {
            self.enlarge(size);
            self.claim.request(size);
        } else {
            self.claim.controller(Mode::Recovery).mark_pending();
        }
    }

    /// Plays the controller for a request that the agent is to raise.
    pub fn serve_declared_size(&self, size: u64) {
        if self.set.is_some() {
            eventually("the declared size to be requested", || {
                bytes_of(&self.claim.get()["spec"]["resources"]["requests"]["storage"])
                    == Some(size)
            });
            let controller = self.claim.controller(Mode::Recovery);
            controller.start();
            self.enlarge(size);
            controller.finish();
        }
    }

    /// A filesystem keeps some of each step for itself.
    fn least(&self) -> u64 {
        self.seen + STEP / 4 * 3
    }

    pub fn wait_for_space(&self) {
        eventually(&format!("the space on {:?}", self.stack), || {
            self.pod.writes().size >= self.least()
        });
    }

    /// Waits until the agent and kubelet both say `size`, and checks that the pod has it by then.
    pub fn converge(&mut self, guest: &Guest, size: u64) {
        let report = eventually(&format!("the report on {:?}", self.stack), || {
            let said = &self.claim.get()["metadata"]["annotations"];
            let report: Value =
                serde_json::from_str(said["volgrow.io/report"].as_str().unwrap()).unwrap();
            // A sample fails while the mount is covered, and the usage then follows in the next report.
            let has_usage = self.stack == Stack::Raw || space_in(&report).is_some();
            (said["volgrow.io/state"] == "Ok" && report["target"] == size && has_usage)
                .then_some(report)
        });
        if self.stack != Stack::Raw {
            let before = std::mem::replace(&mut self.reported, space_in(&report).expect("a usage"));
            // What Btrfs has free also depends on the chunks that it has set aside.
            let has_risen = self.reported >= before + STEP / 2 || self.stack == Stack::Loop;
            // ext4 sizes a reserve of up to 16Mi when it is mounted, so a new pod may find less.
            let is_remounted = std::mem::take(&mut self.is_remounted);
            let may_find_less = is_remounted && self.stack.filesystem() == Some("ext4");
            assert!(
                has_risen || (may_find_less && self.reported == self.space_by_statfs(guest)),
                "{:?} had {before}, and now {report}",
                self.stack
            );
        }
        let seen = self.pod.size();
        assert!(
            seen >= self.least(),
            "{:?} is reported Ok at {size}, and its pod has {seen}",
            self.stack
        );
        self.seen = seen;
        self.claim.wait_for_capacity(size);
        let writes = self.pod.writes();
        assert_eq!(writes.failed, 0, "{:?}: {writes:?}", self.stack);
    }

    /// The used and the free space together.
    fn space_by_statfs(&self, guest: &Guest) -> u64 {
        let sum = format!(
            "echo $(($(stat -f -c '(%b - %f + %a) * %S' {})))",
            self.mount
        );
        guest.sh(sum).parse().unwrap()
    }

    /// No report that was ever sent may have told of space that had not arrived.
    pub fn audit(&self, at: Timestamp, state: &Value, report: &Value) {
        let arrivals = self.arrivals.lock().unwrap();
        let &(_, there) = arrivals.iter().rfind(|(since, _)| *since <= at).unwrap();
        // A partition may have the last mebibyte before the table's end.
        let there = there
            + if self.storage.neighbour.is_some() {
                2 * MIB
            } else {
                0
            };
        let target = report["target"].as_u64().filter(|_| state == "Ok");
        let told = [
            &report["base"],
            &report["inUse"],
            &report["layers"][0]["bytes"],
        ]
        .map(Value::as_u64);
        assert!(
            told.into_iter()
                .chain([target, space_in(report)])
                .flatten()
                .all(|size| size <= there),
            "{:?} had {there} at {at}: {state} {report}",
            self.stack
        );
    }

    pub fn finish(self, guest: &Guest) {
        self.pod.assert_undisturbed();
        self.set.iter().for_each(|set| set.scale(0));
        self.pod.delete();
        self.pod.wait_until_gone();
        let Some(filesystem) = self.stack.filesystem() else {
            return;
        };
        let (device, dir) = (&self.storage.device, guest.temp_dir());
        guest.wait_until_unmounted(device);
        let hashes = guest.sh(format!(
            "{} {device} >&2; mount -o ro {device} {dir}; {}; umount {dir}",
            crate::checker(filesystem),
            self.hashing(&dir)
        ));
        assert_eq!(hashes, self.hashes, "{:?}", self.stack);
    }
}

/// The used and the free space together.
fn space_in(report: &Value) -> Option<u64> {
    Some(report["usage"]["used"].as_u64()? + report["usage"]["free"].as_u64()?)
}
