//! What can go wrong while volumes grow. A round has at most one fault of each of the two kinds.

use std::thread::sleep;
use std::time::Duration;

use volgrow_lab::wire::{ApiFault, Passed};
use volgrow_lab::{Cluster, FaultyProxy, Guest, eventually};

use crate::volume::{Stack, Volume};

/// Long enough for the agent to run into a fault.
const A_WHILE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ControlFault {
    None,
    ApiRestart,
    ApiStall,
    KubeletRestart,
    Injected(ApiFault),
}

impl ControlFault {
    pub const ALL: [Self; 7] = [
        Self::ApiRestart,
        Self::ApiStall,
        Self::KubeletRestart,
        Self::Injected(ApiFault::TooManyRequests),
        Self::Injected(ApiFault::Conflicts),
        Self::Injected(ApiFault::ExpiredWatches),
        Self::Injected(ApiFault::DeadConnections),
    ];

    pub fn strike(self, cluster: &Cluster, proxy: &FaultyProxy) {
        match self {
            Self::None => {}
            Self::ApiRestart => {
                cluster.stop_api_server();
                cluster.start_api_server();
            }
            Self::ApiStall => cluster.stall_api_server(A_WHILE),
            Self::KubeletRestart => cluster.restart_kubelet(),
            Self::Injected(fault) => {
                let hits = || {
                    proxy
                        .passed()
                        .iter()
                        .filter(|passed| matches!(passed, Passed::Fault(hit) if *hit == fault))
                        .count()
                };
                let before = hits();
                proxy.set(Some(fault));
                eventually("the fault to meet the agent", || hits() > before);
                sleep(A_WHILE);
                proxy.set(None);
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeFault {
    None,
    PodDeleted,
    MountReplaced,
    Frozen,
    HungFuse,
    PathFails,
    BadSectors,
    ToolRaces,
}

impl NodeFault {
    pub const ALL: [Self; 7] = [
        Self::PodDeleted,
        Self::MountReplaced,
        Self::Frozen,
        Self::HungFuse,
        Self::PathFails,
        Self::BadSectors,
        Self::ToolRaces,
    ];

    pub fn can_strike(self, stack: Stack) -> bool {
        match self {
            Self::PathFails => stack == Stack::LuksOnMultipath,
            Self::BadSectors => stack == Stack::Mapped,
            Self::None => true,
            // Its controller's half is played while the fault lasts, and waits for the agent.
            _ if stack == Stack::Replica => false,
            Self::PodDeleted => true,
            _ => stack.filesystem().is_some(),
        }
    }

    /// Before the claims are pending.
    pub fn begin(self, guest: &Guest, victim: &Volume) {
        let (mount, device) = (&victim.mount, &victim.storage.device);
        let repeat = |command: &str| {
            format!(
                "touch /run/again; flock /run/busy bash -c 'while [ -e /run/again ]; do {command}; done' >/dev/null 2>&1 &"
            )
        };
        guest.sh(match self {
            Self::None | Self::PodDeleted => return,
            Self::MountReplaced => repeat(&format!("mount --bind /mnt/decoy/part {mount}; sleep 0.$((RANDOM % 3)); umount -l {mount}; sleep 0.$((RANDOM % 3))")),
            Self::Frozen => format!("fsfreeze --freeze {mount}"),
            Self::HungFuse => "kill -STOP $(</run/fuse.pid)".into(),
            Self::PathFails => path_state(victim, "offline"),
            Self::BadSectors => "touch /run/bad-sectors".into(),
            Self::ToolRaces => repeat(&match victim.stack.filesystem() {
                Some("xfs") => format!("xfs_growfs {mount}"),
                Some("btrfs") => format!("btrfs filesystem resize max {mount}"),
                _ => format!("resize2fs {device}"),
            }),
        });
    }

    /// After the other volumes have grown, which they must do while this lasts.
    pub fn end(self, guest: &Guest, victim: &mut Volume, size: u64) {
        match self {
            Self::None => {}
            Self::PodDeleted => {
                victim.pod.wait_until_gone();
                victim.pod = victim.claim.writer();
                victim.mount = victim.pod.volume_on_node();
                victim.is_remounted = true;
            }
            Self::MountReplaced | Self::ToolRaces => {
                drop(guest.sh("rm /run/again; flock /run/busy true"))
            }
            Self::Frozen => drop(guest.sh(format!("fsfreeze --unfreeze {}", victim.mount))),
            Self::HungFuse => drop(guest.sh("kill -CONT $(</run/fuse.pid)")),
            Self::PathFails => drop(guest.sh(path_state(victim, "running"))),
            Self::BadSectors => {
                eventually("the failure to be reported", || {
                    victim.claim.annotation("volgrow.io/reason").as_deref() == Some("GrowFailed")
                });
                guest.sh("rm /run/bad-sectors");
                victim.storage.resize(size);
            }
        }
    }
}

fn path_state(victim: &Volume, state: &str) -> String {
    let path = victim.storage.paths[0].replace("/dev", "/sys/block");
    format!("echo {state} >{path}/device/state")
}
