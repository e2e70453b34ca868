//! The volume's true sizes, and what the engine would say of them.

use super::setup::{Kind, Setup};
use crate::model::{
    Assessment, Bytes, Coverage, Finding, FsStats, Layer, LayerKind, Reason, Step, Verdict,
};
use crate::stack::{Lvm, Options, Wanted};

#[derive(Clone, Debug)]
pub struct Storage {
    setup: Setup,
    /// What the storage system has.
    pub backend: u64,
    /// What each node's kernel has for the disk, and for the crypt or multipath device above it.
    disk: [u64; 2],
    mapping: [u64; 2],
    filesystem: u64,
    first_size: u64,
    pub used: u64,
}

impl Storage {
    pub fn new(setup: Setup, size: u64) -> Self {
        Self {
            setup,
            backend: size,
            disk: [size; 2],
            mapping: [size; 2],
            filesystem: size,
            first_size: size,
            used: 0,
        }
    }

    /// Top first.
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = LayerKind> + use<> {
        let mapping = match self.setup.kind {
            Kind::San { .. } => Some(LayerKind::Multipath),
            Kind::Encrypted { .. } => Some(LayerKind::Crypt),
            _ => None,
        };
        let layers = [self.setup.filesystem, mapping, Some(self.base())];
        layers.into_iter().flatten()
    }

    fn base(&self) -> LayerKind {
        match self.setup.kind {
            Kind::CloudDisk | Kind::Subtree | Kind::Directory => LayerKind::Disk,
            Kind::NodeLocalPool | Kind::LocalLvm => LayerKind::Lvm,
            _ => LayerKind::Scsi,
        }
    }

    pub fn size(&self, layer: LayerKind, node: usize) -> u64 {
        match layer {
            LayerKind::Disk | LayerKind::Lvm => self.backend,
            LayerKind::Scsi => self.disk[node],
            LayerKind::Multipath | LayerKind::Crypt => self.mapping[node],
            _ => self.filesystem,
        }
    }

    /// What a pod on this node can use.
    pub fn usable(&self, node: usize) -> u64 {
        self.size(self.layers().next().unwrap(), node)
    }

    /// What lies directly beneath a layer.
    pub fn room(&self, layer: LayerKind, node: usize) -> u64 {
        let lower = self.layers().skip_while(|&it| it != layer).nth(1);
        lower.map_or(self.backend, |lower| self.size(lower, node))
    }

    pub fn extend(&mut self, layer: LayerKind, node: usize, to: u64) {
        let size = match layer {
            LayerKind::Disk => return,
            LayerKind::Lvm => &mut self.backend,
            LayerKind::Scsi => &mut self.disk[node],
            LayerKind::Multipath | LayerKind::Crypt => &mut self.mapping[node],
            _ => &mut self.filesystem,
        };
        *size = to.max(*size);
    }

    pub fn attach(&mut self, node: usize) {
        (self.disk[node], self.mapping[node]) = (self.backend, self.backend);
    }

    pub fn usage(&self) -> Option<FsStats> {
        let total = match self.setup.mirror {
            true => self.first_size,
            false => self.filesystem,
        };
        self.setup.filesystem.map(|_| FsStats {
            total: Bytes(total),
            used: Bytes(self.used),
            available: Bytes(total - self.used),
            inodes: 0,
            free_inodes: 0,
            metadata: None,
        })
    }

    /// `group_free` is what the volume's group has, if it is a logical volume.
    pub fn assess(
        &self,
        node: usize,
        options: &Options,
        has_errors: bool,
        group_free: u64,
    ) -> Assessment {
        let Some(Wanted::Exactly(Bytes(wanted))) = options.wanted else {
            unreachable!()
        };
        let asks_lvm = self.base() == LayerKind::Lvm && options.lvm != Lvm::Off;
        let most = (asks_lvm && options.lvm == Lvm::Grow).then_some(self.backend + group_free);
        let is_blocked_above = has_errors && self.setup.filesystem == Some(LayerKind::Ext4);
        let extends = options.group_rules.may_extend && most >= Some(wanted);
        let base = if extends {
            wanted.max(self.backend)
        } else {
            self.backend
        };
        let blocker = |layer: LayerKind| match (layer, self.setup.kind) {
            (LayerKind::Crypt, _) => Some(Reason::PassphraseNeeded),
            (LayerKind::Multipath, Kind::San { multipathd: false }) => {
                Some(Reason::MultipathdUnreachable)
            }
            (LayerKind::Ext4, _) if has_errors => Some(Reason::FilesystemErrors),
            _ => None,
        };
        let (mut steps, mut reach) = (
            Vec::new(),
            if is_blocked_above { self.backend } else { base },
        );
        // The paths of a map that cannot grow are left alone.
        let is_held = |kind| {
            blocker(kind).is_some()
                || (kind == LayerKind::Scsi && blocker(LayerKind::Multipath).is_some())
        };
        for kind in self.layers().rev() {
            let size = self.size(kind, node);
            reach = if is_held(kind) { size } else { reach };
            if reach > size {
                steps.push(Step {
                    kind,
                    name: String::new(),
                    from: Bytes(size),
                    to: Bytes(reach),
                });
            }
        }
        let blockers: Vec<Reason> = self.layers().filter_map(blocker).collect();
        let too_small = (base < wanted).then_some(match self.base() {
            LayerKind::Lvm if most.is_some_and(|most| most < wanted) => Reason::VolumeGroupFull,
            LayerKind::Lvm => Reason::LogicalVolumeTooSmall,
            _ => Reason::DeviceTooSmall,
        });
        // A passphrase matters only once the space has arrived.
        let obstacles = blockers.iter().copied().chain(too_small);
        let obstacle = obstacles.min_by_key(|&reason| reason == Reason::PassphraseNeeded);
        let obstacle = obstacle.filter(|_| reach < self.backend.max(wanted));
        let finding = |reason| Finding::new(reason, "");
        let layer = |kind| Layer {
            base: kind == self.base(),
            ..Layer::new(kind, "", Some(Bytes(self.size(kind, node))))
        };
        Assessment {
            verdict: match (steps.is_empty(), obstacle) {
                (false, _) => Verdict::Grow,
                (true, Some(_)) => Verdict::Blocked,
                (true, None) => Verdict::AtMax,
            },
            reason: obstacle.filter(|_| steps.is_empty()),
            message: String::new(),
            layers: self.layers().map(layer).collect(),
            steps,
            obstacle: obstacle.map(finding),
            coverage: Some(Coverage {
                base_kind: self.base(),
                base: Bytes(base),
                in_use: Bytes(self.usable(node)),
            }),
            ceiling: None,
            pool_free: asks_lvm.then_some(Bytes(group_free)),
            extends_to: most.map(Bytes),
            could_reach: None,
            held_back: None,
            blockers: blockers.into_iter().map(finding).collect(),
            warnings: Vec::new(),
        }
    }
}
