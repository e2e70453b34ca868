//! A real kernel and a real cluster for volgrow's tests and demo.
//!
//! Tests run on the host and drive a QEMU [`Guest`], a [`ControlPlane`], or both joined as a
//! [`Cluster`]. Every function panics, with what is needed
//! to see why, when its step fails. Nothing that the lab starts outlives the test process.

mod bare;
mod cluster;
mod control_plane;
mod csi;
mod disk;
mod guest;
mod host;
mod iscsi;
mod lvm;
pub mod model;
pub mod pattern;
mod power;
mod profile;
mod scenario;
mod stack;
pub mod stored;
mod wait;
#[doc(hidden)]
pub mod wire;
mod writer;

pub use bare::{AgentProcess, BareNode, BareVolume, Image, driverless_csi};
pub use cluster::{Agent, Cluster, KUBELET_ROOT, NODE, Release};
pub use control_plane::{ApiError, ControlPlane, FaultyProxy, Prometheus, Write};
pub use csi::{CsiVolume, Expand};
pub use disk::{Bus, Disk, DiskBuilder};
pub use guest::Guest;
pub use host::{Output, unique, volgrow_binary};
pub use iscsi::IscsiTarget;
pub use lvm::VolumeGroup;
pub use power::Remains;
pub use profile::{Profile, Provisioned};
pub use scenario::{
    Claim, ClaimBuilder, Controller, Event, Failure, Mode, Namespace, Pod, PodBuilder, Resizer,
    Source, StatefulSet, bytes_of, quantity,
};
pub use stack::{LoopDevice, NvmeDisk, PASSPHRASE};
pub use wait::{Outcome, eventually, eventually_within};
pub use writer::{Writer, Writes};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const TIB: u64 = 1 << 40;
