//! The kernel: ioctls, sysfs, the mount table and the signature probe. The only unsafe code.
//!
//! Nothing here decides anything. The calls that resize will shrink if asked; the guards are in
//! `stack`.

#![allow(unsafe_code)]

pub(crate) mod block;
pub(crate) mod capacity;
mod device;
pub(crate) mod dm;
pub(crate) mod fields;
pub(crate) mod fs;
mod handle;
pub(crate) mod host;
pub(crate) mod lvm;
mod mounts;
pub(crate) mod multipathd;
pub(crate) mod namespace;
pub(crate) mod queries;
mod sectors;
pub(crate) mod signature;
pub(crate) mod uevent;

pub(crate) use device::{Device, SECTOR, device_number, lock, lock_within, unless_gone};
pub(crate) use fields::malformed;
pub(crate) use handle::Handle;
pub use mounts::{Mount, MountTable};
pub(crate) use sectors::{DirectDisk, Sectors};
