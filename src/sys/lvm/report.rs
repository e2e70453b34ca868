//! What `lvm fullreport` says. Every value in it is a string.

use std::io;
use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

use crate::model::{Bytes, DeviceNumber};
use crate::sys::malformed;

#[rustfmt::skip]
pub(super) const ARGUMENTS: &[&str] = &[
    "fullreport", "--all", "--shared", "--nolocking",
    "--config", "global/metadata_read_only=1 backup/backup=0 backup/archive=0 devices/hints=\"none\" \
                 log/report_command_log=0 log/command_names=0 log/prefix=\"\" \
                 report/compact_output=0 report/compact_output_cols=\"\" report/list_item_separator=\",\"",
    "--reportformat", "json", "--units", "b", "--nosuffix",
    "--configreport", "vg", "-o", "vg_uuid,vg_name,vg_attr,vg_extent_size,vg_tags",
    "--configreport", "pv", "-o", "pv_uuid,pv_name,pv_major,pv_minor,pv_attr,pv_size,pv_free,pe_start,pv_mda_count",
    "--configreport", "lv", "-o", "lv_uuid,lv_name,lv_attr,lv_size,lv_kernel_major,lv_kernel_minor,pool_lv_uuid,data_percent,metadata_percent",
    "--configreport", "seg", "-o", "lv_uuid,segtype,stripes,seg_start,seg_le_ranges",
    "--configreport", "pvseg", "-o", "pvseg_start", "-S", "pvseg_size=0",
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub groups: Vec<VolumeGroup>,
    /// The physical volumes that are in no group.
    pub unassigned: Vec<PhysicalVolume>,
}

#[derive(Clone, Debug)]
pub(crate) struct VolumeGroup {
    /// Without its hyphens, as in a device-mapper UUID.
    pub uuid: String,
    pub name: String,
    pub extent: NonZeroU64,
    pub tags: Vec<String>,
    /// Whether other hosts use it too, through lvmlockd or clvmd.
    pub is_shared: bool,
    pub physical_volumes: Vec<PhysicalVolume>,
    /// With those that LVM hides, such as a thin pool's data.
    pub logical_volumes: Vec<LogicalVolume>,
}

#[derive(Clone, Debug)]
pub(crate) struct PhysicalVolume {
    pub path: String,
    /// `None` if it is missing.
    pub device: Option<DeviceNumber>,
    /// Whether another device has its UUID.
    pub is_duplicated: bool,
    pub is_allocatable: bool,
    /// Of its extents.
    pub size: Bytes,
    pub free: Bytes,
    pub first_extent_at: Bytes,
    pub has_metadata_at_end: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct LogicalVolume {
    pub uuid: String,
    pub name: String,
    /// `None` if it is not active.
    pub device: Option<DeviceNumber>,
    /// The first letter of `lv_attr`, which lvs(8) explains.
    pub role: char,
    pub size: Bytes,
    /// Of its last segment, which an extension continues.
    pub segment_type: String,
    pub stripes: usize,
    pub allocation: Allocation,
    /// For each segment, in order: the extents of each stripe.
    pub segments: Vec<Vec<Extents>>,
    pub pool_uuid: String,
    /// For a pool: how full the fuller of its data and its metadata is.
    pub percent_used: Option<f64>,
}

/// Where lvm may put new extents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Allocation {
    /// Only directly after the last ones.
    Contiguous,
    /// Only on the physical volumes that hold the last ones.
    Cling,
    Normal,
}

/// A run of extents on one physical volume.
#[derive(Clone, Debug)]
pub(crate) struct Extents {
    pub path: String,
    pub first: u64,
    pub last: u64,
}

impl Extents {
    /// `/dev/sda:0-15`
    fn parse(text: &str) -> Option<Self> {
        let (path, range) = text.rsplit_once(':')?;
        let (first, last) = range.split_once('-')?;
        Some(Self {
            path: path.into(),
            first: first.parse().ok()?,
            last: last.parse().ok()?,
        })
    }
}

#[derive(Deserialize)]
struct Document {
    report: Vec<Section>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    vg: Vec<GroupRow>,
    pv: Vec<PhysicalRow>,
    lv: Vec<LogicalRow>,
    seg: Vec<SegmentRow>,
}

#[derive(Deserialize)]
struct GroupRow {
    vg_uuid: String,
    vg_name: String,
    vg_attr: String,
    #[serde(deserialize_with = "number")]
    vg_extent_size: NonZeroU64,
    vg_tags: String,
}

#[derive(Deserialize)]
struct PhysicalRow {
    pv_uuid: String,
    pv_name: String,
    pv_major: String,
    pv_minor: String,
    pv_attr: String,
    #[serde(deserialize_with = "number")]
    pv_size: u64,
    #[serde(deserialize_with = "number")]
    pv_free: u64,
    #[serde(deserialize_with = "number")]
    pe_start: u64,
    pv_mda_count: String,
}

#[derive(Deserialize)]
struct LogicalRow {
    lv_uuid: String,
    lv_name: String,
    lv_attr: String,
    #[serde(deserialize_with = "number")]
    lv_size: u64,
    lv_kernel_major: String,
    lv_kernel_minor: String,
    pool_lv_uuid: String,
    data_percent: String,
    metadata_percent: String,
}

#[derive(Deserialize)]
struct SegmentRow {
    lv_uuid: String,
    segtype: String,
    #[serde(deserialize_with = "number")]
    stripes: usize,
    #[serde(deserialize_with = "number")]
    seg_start: u64,
    seg_le_ranges: String,
}

fn number<'de, T: FromStr, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    let parsed = String::deserialize(from)?.parse();
    parsed.map_err(|_| de::Error::custom("not a number"))
}

/// A duplicate device is in no row: lvm only warns of it, with the UUID.
pub(super) fn parse(json: &str, warnings: &str) -> io::Result<Report> {
    let document: Document =
        serde_json::from_str(json).map_err(|_| malformed("report from lvm"))?;
    let mut unassigned = Vec::new();
    let group = |section: Section| {
        let physical = section.pv.into_iter().map(|row| physical(row, warnings));
        let Some(row) = section.vg.into_iter().next() else {
            unassigned.extend(physical);
            return None;
        };
        let inherited = row.vg_attr.chars().nth(4);
        let logical = section
            .lv
            .into_iter()
            .map(|row| logical(row, &section.seg, inherited));
        Some(VolumeGroup {
            uuid: row.vg_uuid.replace('-', ""),
            name: row.vg_name,
            extent: row.vg_extent_size,
            tags: row.vg_tags.split(',').map(String::from).collect(),
            is_shared: row.vg_attr.ends_with(['s', 'c']),
            physical_volumes: physical.collect(),
            logical_volumes: logical.collect(),
        })
    };
    let groups = document.report.into_iter().filter_map(group).collect();
    Ok(Report { groups, unassigned })
}

fn physical(row: PhysicalRow, warnings: &str) -> PhysicalVolume {
    let names_it = |line: &str| line.contains("Not using device") && line.contains(&row.pv_uuid);
    PhysicalVolume {
        device: device(&row.pv_major, &row.pv_minor).filter(|_| !row.pv_attr.ends_with('m')),
        is_duplicated: row.pv_attr.starts_with('d') || warnings.lines().any(names_it),
        is_allocatable: row.pv_attr.starts_with('a'),
        size: Bytes(row.pv_size),
        free: Bytes(row.pv_free),
        first_extent_at: Bytes(row.pe_start),
        has_metadata_at_end: row.pv_mda_count == "2",
        path: row.pv_name,
    }
}

fn logical(row: LogicalRow, segments: &[SegmentRow], group_policy: Option<char>) -> LogicalVolume {
    let mut own: Vec<_> = segments
        .iter()
        .filter(|it| it.lv_uuid == row.lv_uuid)
        .collect();
    own.sort_by_key(|segment| segment.seg_start);
    let last = own.last();
    let extents = |it: &&SegmentRow| {
        it.seg_le_ranges
            .split(',')
            .filter_map(Extents::parse)
            .collect()
    };
    let policy = row.lv_attr.to_ascii_lowercase().chars().nth(2);
    let (data, metadata) = (row.data_percent.parse(), row.metadata_percent.parse());
    LogicalVolume {
        uuid: row.lv_uuid.replace('-', ""),
        name: row.lv_name,
        device: device(&row.lv_kernel_major, &row.lv_kernel_minor),
        role: row.lv_attr.chars().next().unwrap_or_default(),
        size: Bytes(row.lv_size),
        segment_type: last.map(|it| it.segtype.clone()).unwrap_or_default(),
        stripes: last.map_or(1, |it| it.stripes.max(1)),
        allocation: match policy.filter(|&own| own != 'i').or(group_policy) {
            Some('c') => Allocation::Contiguous,
            Some('l') => Allocation::Cling,
            _ => Allocation::Normal,
        },
        segments: own.iter().map(extents).collect(),
        pool_uuid: row.pool_lv_uuid.replace('-', ""),
        percent_used: data.ok().zip(metadata.ok()).map(|(a, b)| f64::max(a, b)),
    }
}

/// lvm writes -1 for none.
fn device(major: &str, minor: &str) -> Option<DeviceNumber> {
    DeviceNumber::parse(&format!("{major}:{minor}"))
}
