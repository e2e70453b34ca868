//! Finds the filesystems above a device, for a person who names a disk and means what is on it.

use super::node::{display_path, shell_word};
use super::{MountTable, block, fs};
use crate::model::{Finding, Reason};
use crate::sys::Device;

/// A mount, and the kinds of layer on the way up to it.
#[derive(Clone, Default)]
struct Route {
    mount_point: String,
    has_partition: bool,
    has_lvm: bool,
}

/// Names the mounts, with the command for the one that new space would most likely reach.
pub(super) fn mounts(device: &Device) -> Option<Finding> {
    let routes = routes(device, Route::default(), &MountTable::read().ok()?);
    let likeliest = routes.first()?;
    let names: Vec<_> = (routes.iter().take(fs::MOST_MOUNTS_NAMED))
        .map(|route| route.mount_point.as_str())
        .collect();
    let partition = if likeliest.has_partition {
        " --grow-partition"
    } else {
        ""
    };
    let lvm = if likeliest.has_lvm {
        " --grow-lvm --to max"
    } else {
        ""
    };
    let message = format!(
        "It lies beneath {}, and only the layers at and beneath the path given are grown. To grow \
         {}, run `volgrow grow {}{partition}{lvm}`.",
        names.join(", "),
        likeliest.mount_point,
        shell_word(&likeliest.mount_point)
    );
    Some(Finding::new(Reason::MountedAbove, message))
}

/// A disk grows at its end, so the last partition comes first.
fn routes(device: &Device, mut route: Route, table: &MountTable) -> Vec<Route> {
    route.has_partition |= device.has("partition");
    route.has_lvm |= block::lvm::is_logical_volume(device);
    let mounts = fs::mounts_on(table, device.number).into_iter();
    let shortest = mounts
        .filter(|mount| table.is_reachable(mount) && fs::kind_of(&mount.fs_type).is_some())
        .min_by_key(|mount| mount.mount_point.as_os_str().len());
    if let Some(mount) = shortest {
        route.mount_point = display_path(&mount.mount_point);
        return vec![route];
    }
    let mut uppers = device.partitions().unwrap_or_default();
    uppers.extend(device.holders().unwrap_or_default());
    uppers.sort_by_key(|upper| std::cmp::Reverse(upper.read_sectors("start").ok()));
    (uppers.iter())
        .flat_map(|upper| routes(upper, route.clone(), table))
        .collect()
}
