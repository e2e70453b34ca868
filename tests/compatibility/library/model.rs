//! `volgrow::model`.

use std::borrow::Cow;
use std::fmt::Display;
use std::hash::Hash;
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use strum::IntoEnumIterator;
use volgrow::model::{
    Assessment, Bytes, Coverage, DeviceNumber, Finding, Growth, Layer, LayerKind, Reason,
    SizeError, Step, Usage, Verdict, printable,
};

use super::Data;
use crate::pattern::{ABSENT, assert_matches};

implements!(Assessment: Data + Serialize);
implements!(Bytes: Data + Copy + Default + Ord + Hash + Display + Serialize + DeserializeOwned);
implements!(Bytes: FromStr<Err = SizeError>);
implements!(Coverage: Data + Copy + Serialize);
implements!(DeviceNumber: Data + Copy + Ord + Hash + Display);
implements!(Finding: Data + Serialize);
implements!(Growth: Data);
implements!(Layer: Data + Serialize + DeserializeOwned);
implements!(LayerKind: Data + Copy + Hash + Display + Serialize + DeserializeOwned);
implements!(Reason: Data + Copy + Hash + Display + Serialize + IntoEnumIterator);
implements!(&'static str: From<Reason> + for<'a> From<&'a Reason>);
implements!(SizeError: Data + std::error::Error);
implements!(Step: Data + Serialize);
implements!(Usage: Data + Copy + Serialize);
implements!(Verdict: Data + Copy + Display + Serialize);

has_fields!(Assessment {
    verdict: Verdict,
    reason: Option<Reason>,
    message: String,
    layers: Vec<Layer>,
    steps: Vec<Step>,
    obstacle: Option<Finding>,
    coverage: Option<Coverage>,
    ceiling: Option<Bytes>,
    blockers: Vec<Finding>,
    warnings: Vec<Finding>,
});
has_fields!(Finding {
    reason: Reason,
    message: String
});
has_fields!(Growth {
    before: Assessment,
    steps: Vec<Step>,
    failure: Option<Finding>,
    after: Assessment,
});
has_fields!(Layer {
    kind: LayerKind,
    name: String,
    bytes: Option<Bytes>,
    could_reach: Option<Bytes>,
    depth: u8,
    base: bool,
});
has_fields!(Step {
    kind: LayerKind,
    name: String,
    from: Bytes,
    to: Bytes
});

// Callers build these and match on them, so even an addition breaks their code.
const _: fn(u64) -> Bytes = Bytes;
const _: fn(u32, u32) -> DeviceNumber = |major, minor| DeviceNumber { major, minor };
const _: fn(LayerKind, Bytes, Bytes) -> Coverage = |base_kind, base, in_use| Coverage {
    base_kind,
    base,
    in_use,
};
const _: fn(Bytes, Bytes, u64, u64) -> Usage = |total, available, inodes, free_inodes| Usage {
    total,
    available,
    inodes,
    free_inodes,
};
const _: fn(Verdict) = |verdict| match verdict {
    Verdict::Grow | Verdict::AtMax | Verdict::Blocked | Verdict::Unknown => {}
};

const _: [fn(u32) -> Bytes; 2] = [Bytes::mib, Bytes::gib];
const _: [fn(Bytes, Bytes) -> Option<Bytes>; 2] = [Bytes::checked_add, Bytes::checked_sub];
const _: [fn(Bytes, Bytes) -> Bytes; 2] = [Bytes::saturating_add, Bytes::saturating_sub];
const _: fn(Bytes) -> String = Bytes::to_quantity;
const _: fn(&str) -> Result<Bytes, SizeError> = Bytes::from_quantity;
const _: fn(&str) -> Option<DeviceNumber> = DeviceNumber::parse;
const _: fn(Reason, Cow<'static, str>) -> Finding = Finding::new;
const _: fn(LayerKind, Cow<'static, str>, Option<Bytes>) -> Layer = Layer::new;
const _: fn(LayerKind) -> bool = LayerKind::is_filesystem;
const _: fn(&str) -> String = printable;

#[track_caller]
fn assert_named(value: impl Display + Serialize, name: &str) {
    assert_eq!(
        (json!(value), value.to_string()),
        (json!(name), name.into())
    );
}

#[test]
fn verdicts_keep_their_names() {
    assert_named(Verdict::Grow, "grow");
    assert_named(Verdict::AtMax, "at-max");
    assert_named(Verdict::Blocked, "blocked");
    assert_named(Verdict::Unknown, "unknown");
}

#[test]
fn layer_kinds_keep_their_names() {
    for (kind, name, is_filesystem) in [
        (LayerKind::Ext3, "ext3", true),
        (LayerKind::Ext4, "ext4", true),
        (LayerKind::Xfs, "xfs", true),
        (LayerKind::Btrfs, "btrfs", true),
        (LayerKind::Crypt, "crypt", false),
        (LayerKind::Integrity, "integrity", false),
        (LayerKind::Lvm, "lvm", false),
        (LayerKind::Multipath, "multipath", false),
        (LayerKind::Partition, "partition", false),
        (LayerKind::Loop, "loop", false),
        (LayerKind::File, "file", false),
        (LayerKind::Scsi, "scsi", false),
        (LayerKind::Nvme, "nvme", false),
        (LayerKind::Disk, "disk", false),
        (LayerKind::Other, "other", false),
    ] {
        assert_named(kind, name);
        assert_eq!(serde_json::from_value(json!(name)).ok(), Some(kind));
        assert_eq!(kind.is_filesystem(), is_filesystem, "{name}");
    }
    let unheard_of = serde_json::from_value(json!("unheard-of"));
    assert_eq!(unheard_of.ok(), Some(LayerKind::Other));
}

#[test]
fn the_engines_reasons_keep_their_codes() {
    for (reason, code) in [
        (Reason::UnsupportedFilesystem, "UnsupportedFilesystem"),
        (Reason::FilesystemErrors, "FilesystemErrors"),
        (Reason::MissingCapability, "MissingCapability"),
        (Reason::PassphraseNeeded, "PassphraseNeeded"),
        (Reason::LogicalVolumeTooSmall, "LogicalVolumeTooSmall"),
        (Reason::DeviceTooSmall, "DeviceTooSmall"),
        (Reason::MeasurementFailed, "MeasurementFailed"),
        (Reason::ResizeBusy, "ResizeBusy"),
        (Reason::GrowFailed, "GrowFailed"),
        (Reason::MountChanged, "MountChanged"),
        (Reason::NotAVolume, "NotAVolume"),
        (Reason::ReadOnlyMount, "ReadOnlyMount"),
        (Reason::ReadOnlyFilesystem, "ReadOnlyFilesystem"),
        (Reason::ReadOnlyDevice, "ReadOnlyDevice"),
        (Reason::DeviceShrank, "DeviceShrank"),
        (Reason::BackupSuperblock, "BackupSuperblock"),
        (Reason::SparseSuper2, "SparseSuper2"),
        (Reason::InconsistentLayout, "InconsistentLayout"),
        (Reason::UnsafeOnThisKernel, "UnsafeOnThisKernel"),
        (Reason::BlockCountLimit, "BlockCountLimit"),
        (Reason::InodeCountLimit, "InodeCountLimit"),
        (Reason::DescriptorLimit, "DescriptorLimit"),
        (Reason::ManyAllocationGroups, "ManyAllocationGroups"),
        (Reason::BalanceRunning, "BalanceRunning"),
        (Reason::LoopSizeLimit, "LoopSizeLimit"),
        (Reason::PathsDisagree, "PathsDisagree"),
        (Reason::PathDown, "PathDown"),
        (Reason::MultipathdUnreachable, "MultipathdUnreachable"),
        (Reason::IntegrityProtected, "IntegrityProtected"),
        (Reason::Reencrypting, "Reencrypting"),
        (Reason::UnsupportedLuksHeader, "UnsupportedLuksHeader"),
        (Reason::PartitionGrowthDisabled, "PartitionGrowthDisabled"),
        (Reason::PartitionBoxedIn, "PartitionBoxedIn"),
        (
            Reason::UnsupportedPartitionTable,
            "UnsupportedPartitionTable",
        ),
        (Reason::MbrLimit, "MbrLimit"),
        (Reason::DeviceInUse, "DeviceInUse"),
        (Reason::FilesystemNotClean, "FilesystemNotClean"),
    ] {
        assert_named(reason, code);
        assert_eq!(<&str>::from(reason), code);
        assert!(Reason::iter().any(|listed| listed == reason), "{code}");
    }
}

#[test]
fn sizes_are_read_as_released() {
    for (text, size) in [
        ("20Gi", Ok(20 << 30)),
        ("20GiB", Ok(20 << 30)),
        ("20 gi", Ok(20 << 30)),
        ("1.5Ti", Ok(3 << 39)),
        ("20G", Ok(20_000_000_000)),
        ("20gb", Ok(20_000_000_000)),
        ("2e9", Ok(2_000_000_000)),
        ("1048576", Ok(1 << 20)),
        ("large", Err(SizeError::Malformed("large".into()))),
        ("-1Gi", Err(SizeError::Negative("-1Gi".into()))),
        ("99Ei", Err(SizeError::TooLarge("99Ei".into()))),
        (&"1".repeat(9999), Err(SizeError::TooLong)),
        ("20", Err(SizeError::NoUnit("20".into()))),
        ("500m", Err(SizeError::Millibytes("500".into()))),
        ("1,5Gi", Err(SizeError::Comma("1,5Gi".into()))),
    ] {
        assert_eq!(text.parse(), size.map(Bytes), "{text}");
    }
    assert_eq!(Bytes::from_quantity("20"), Ok(Bytes(20)));
    assert_eq!(Bytes::from_quantity("1500m"), Ok(Bytes(2)));
}

#[test]
fn sizes_are_computed_and_shown_as_released() {
    let [zero, mib, gib] = const { [Bytes::ZERO, Bytes::mib(1), Bytes::gib(1)] };
    let most = Bytes(u64::MAX);
    assert_eq!([zero.0, mib.0, gib.0], [0, 1 << 20, 1 << 30]);
    assert_eq!(Bytes::default(), zero);
    assert_eq!(mib.checked_add(mib), Some(Bytes::mib(2)));
    assert_eq!(gib.checked_sub(mib), Some(Bytes::mib(1023)));
    assert_eq!([most.checked_add(mib), mib.checked_sub(gib)], [None; 2]);
    assert_eq!(
        [most.saturating_add(mib), mib.saturating_sub(gib)],
        [most, zero]
    );
    assert_eq!(Bytes::mib(1536).to_quantity(), "1536Mi");
    assert_eq!(Bytes((10 << 30) - 1).to_string(), "9.99Gi");
}

#[test]
fn device_numbers_and_foreign_text_are_shown_as_released() {
    let device = DeviceNumber {
        major: 8,
        minor: 300,
    };
    assert_eq!(DeviceNumber::parse("8:300\n"), Some(device));
    assert_eq!(device.to_string(), "8:300");
    assert_eq!(printable("é\u{1b}\n"), r"é\u{1b}\n");
}

#[test]
fn plain_data_is_serialized_as_released() {
    let usage = Usage {
        total: Bytes(4),
        available: Bytes(3),
        inodes: 2,
        free_inodes: 1,
    };
    let released = json!({"total": 4, "available": 3, "inodes": 2, "freeInodes": 1});
    assert_matches("usage", &json!(usage), &released);

    let layer = Layer::new(LayerKind::Xfs, "/data", None);
    let released = json!({
        "kind": "xfs", "name": "/data", "bytes": null, "depth": 0,
        "couldReach": ABSENT, "base": ABSENT,
    });
    assert_matches("layer", &json!(layer), &released);

    let finding = Finding::new(Reason::PathDown, "Why.");
    let released = json!({"reason": "PathDown", "message": "Why."});
    assert_matches("finding", &json!(finding), &released);
}
