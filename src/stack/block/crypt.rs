//! dm-crypt. A mapping grows by reloading its table, which needs no secret if the key is in it.

use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;

use serde_json::Value;

use super::context::Context;
use super::guards::{exclusive_lower, suspension};
use super::integrity;
use crate::model::{Bytes, DeviceNumber, Finding, LayerKind, Reason};
use crate::stack::Error;
use crate::stack::error::Measuring;
use crate::stack::node::{Fixed, LayerOps, Node, Remedy, round_down, shell_word};
use crate::sys::dm::Table;
use crate::sys::fields::{array, c_text};
use crate::sys::{self, Device, SECTOR};

/// The formats whose data runs to the end of the device. Others keep a header there.
const FORMATS: [&str; 3] = ["CRYPT-LUKS1-", LUKS2, "CRYPT-PLAIN-"];
const LUKS2: &str = "CRYPT-LUKS2-";

/// What a table says, without its key.
#[derive(Debug, PartialEq, Eq)]
struct Mapping {
    lower: DeviceNumber,
    offset: Bytes,
    sector_size: NonZeroU64,
    key_in_keyring: bool,
    has_integrity: bool,
}

impl Mapping {
    fn of(table: &Table) -> Option<Self> {
        Self::parse(table.parameters()).filter(|_| table.target_type() == "crypt")
    }

    /// `cipher key iv_offset device offset [count option...]`
    fn parse(parameters: &str) -> Option<Self> {
        let mut words = parameters.split(' ');
        let key_in_keyring = words.nth(1)?.starts_with(':');
        let lower = DeviceNumber::parse(words.nth(1)?)?;
        let offset = words.next()?.parse::<u64>().ok()?.checked_mul(SECTOR)?;
        let option = |name| words.clone().find_map(|word| word.strip_prefix(name));
        Some(Self {
            lower,
            offset: Bytes(offset),
            sector_size: option("sector_size:").unwrap_or("512").parse().ok()?,
            key_in_keyring,
            has_integrity: option("integrity:").is_some(),
        })
    }

    fn fit(&self, room: Bytes) -> Bytes {
        round_down(room.saturating_sub(self.offset), self.sector_size)
    }
}

struct Crypt {
    device: Device,
    mapping: Mapping,
}

impl LayerOps for Crypt {
    fn fit(&self, room: Bytes) -> Bytes {
        self.mapping.fit(room)
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        size.saturating_add(self.mapping.offset)
    }

    fn describe_room(&self, _: Bytes, _: Option<Bytes>) -> Option<Finding> {
        self.mapping.key_in_keyring.then(|| {
            let message = format!("{} needs its passphrase to grow.", self.device.name);
            Finding::new(Reason::PassphraseNeeded, message)
        })
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        // The kernel takes any length, so a slower volgrow with an older plan could shrink it.
        let locked = self.device.open()?;
        sys::lock(&locked)?;
        let table = Table::read(self.device.number)?
            .filter(|_| suspension(&self.device).is_none())
            .filter(|table| Mapping::of(table).as_ref() == Some(&self.mapping))
            .ok_or(io::ErrorKind::ResourceBusy)?;
        if table.size() >= to {
            return Ok(());
        }
        table.reload(to)
    }
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    let (name, uuid) = (&device.name, device.dm_uuid());
    if !FORMATS.iter().any(|format| uuid.starts_with(format)) {
        return Ok(None);
    }
    let table = context
        .queries
        .dm_table(device)
        .or_fail_to("read the table of", name)?;
    let mapping = table.as_ref().and_then(Mapping::of);
    let lower = exclusive_lower(device)?;
    let is_luks2 = uuid.starts_with(LUKS2);

    let mut node = match (mapping, lower) {
        (Some(mapping), Some(lower)) => {
            let blocker = if mapping.has_integrity {
                Some(integrity::refusal(name))
            } else if is_luks2 {
                let metadata = luks2_metadata(&lower).or_fail_to("read the header of", name)?;
                header_refusal(metadata.as_ref(), name)
            } else {
                None
            };
            let needs_passphrase = blocker.is_none() && mapping.key_in_keyring;
            let blocker = blocker.or_else(|| needs_passphrase.then(|| passphrase(name)));
            let device = device.clone();
            let mut node = Node::new(LayerKind::Crypt, name, size, Crypt { device, mapping });
            node.blockers.extend(blocker);
            let command = || Remedy::Command(format!("cryptsetup resize {}", shell_word(name)));
            node.remedy = needs_passphrase.then(command);
            node.over(context.discover(&lower)?)
        }
        // Re-encryption splits the table into segments, or stacks helper devices beneath it.
        (None, lower) if is_luks2 => {
            let mut node = match lower {
                Some(lower) => segmented(device, size, &lower, context)?,
                None => Node::new(LayerKind::Crypt, name, size, Fixed),
            };
            node.blockers.push(reencrypting(name));
            node
        }
        // The space after this mapping may be another's.
        _ => Node::new(LayerKind::Crypt, name, size, Fixed),
    };
    node.blockers.extend(suspension(device));
    Ok(Some(node))
}

/// A mapping in several segments. Only the header tells where its data starts.
fn segmented(
    device: &Device,
    size: Bytes,
    lower: &Device,
    context: Context,
) -> Result<Node, Error> {
    struct DataOffset(Bytes);
    impl LayerOps for DataOffset {
        fn fit(&self, room: Bytes) -> Bytes {
            room.saturating_sub(self.0)
        }

        fn footprint(&self, size: Bytes) -> Bytes {
            size.saturating_add(self.0)
        }
    }

    let metadata = luks2_metadata(lower).or_fail_to("read the header of", &device.name)?;
    let offset = metadata.and_then(|all| all.pointer("/segments/0/offset")?.as_str()?.parse().ok());
    Ok(match offset {
        Some(offset) => Node::new(
            LayerKind::Crypt,
            &device.name,
            size,
            DataOffset(Bytes(offset)),
        )
        .over(context.discover(lower)?),
        None => Node::new(LayerKind::Crypt, &device.name, size, Fixed),
    })
}

/// The JSON part of a LUKS2 header, which holds no secret. `None` when there is none to read.
fn luks2_metadata(device: &Device) -> io::Result<Option<Value>> {
    let file = device.open()?;
    let mut start = [0; 16];
    file.read_exact_at(&mut start, 0)?;
    let Some(length) = metadata_length(&start) else {
        return Ok(None);
    };
    let mut json = vec![0; length];
    file.read_exact_at(&mut json, 4096)?;
    Ok(c_text(&json).and_then(|text| serde_json::from_str(text).ok()))
}

fn metadata_length(header: &[u8]) -> Option<usize> {
    const MAX_HEADER_SIZE: u64 = 4 << 20;
    let size = u64::from_be_bytes(array(header, 8)?);
    let valid = header.starts_with(b"LUKS\xba\xbe\0\x02") && size <= MAX_HEADER_SIZE;
    size.checked_sub(4096).filter(|_| valid)?.try_into().ok()
}

/// What cryptsetup would refuse. A bare reload would skip these checks.
fn header_refusal(metadata: Option<&Value>, name: &str) -> Option<Finding> {
    let field = |pointer| metadata.and_then(|metadata| metadata.pointer(pointer));
    let requirements = field("/config/requirements/mandatory").and_then(Value::as_array);
    let requirements = requirements.map_or(&[][..], Vec::as_slice);
    let mut names = requirements.iter().filter_map(Value::as_str);
    if names.any(|requirement| requirement.contains("reencrypt")) {
        return Some(reencrypting(name));
    }
    let is_dynamic = field("/segments/0/size").is_some_and(|size| size == "dynamic");
    (!is_dynamic || !requirements.is_empty()).then(|| {
        let message = format!(
            "The LUKS2 header of {name} is detached, fixes the size, or has unknown requirements. \
             Run `cryptsetup resize {}` on its host, with `--header` if detached.",
            shell_word(name)
        );
        Finding::new(Reason::UnsupportedLuksHeader, message)
    })
}

fn reencrypting(name: &str) -> Finding {
    let message = format!("{name} is being re-encrypted. Let `cryptsetup reencrypt` finish first.");
    Finding::new(Reason::Reencrypting, message)
}

fn passphrase(name: &str) -> Finding {
    let message = format!(
        "Growing {name} needs its passphrase, as its key is in the kernel keyring. Unless a storage \
         driver does that, run `cryptsetup resize {}` on its host.",
        shell_word(name)
    );
    Finding::new(Reason::PassphraseNeeded, message)
}

/// Reads the bytes as a table's parameters, and as each part of a LUKS2 header.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(data: &[u8]) {
    if let Some(mapping) = Mapping::parse(&String::from_utf8_lossy(data)) {
        let room = mapping.offset.saturating_add(Bytes::gib(1));
        assert!(mapping.fit(room) <= Bytes::gib(1));
    }
    assert!(metadata_length(data).is_none_or(|length| length < 4 << 20));
    header_refusal(serde_json::from_slice(data).ok().as_ref(), "name");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tables_are_read_without_their_key() {
        let plain = Mapping::parse("aes-xts-plain64 00ff 0 8:16 4096").unwrap();
        assert_eq!(
            (plain.offset, plain.sector_size.get()),
            (Bytes::mib(2), 512)
        );
        assert!(!plain.key_in_keyring && !plain.has_integrity);

        let table = "aes-xts-plain64 :64:logon:k 0 8:16 0 2 integrity:32:aead sector_size:4096";
        let luks2 = Mapping::parse(table).unwrap();
        assert!(luks2.key_in_keyring && luks2.has_integrity && luks2.sector_size.get() == 4096);

        for odd in [
            "",
            "a b 0 8:16",
            "a b 0 sda 0",
            "a b 0 8:16 0 1 sector_size:0",
        ] {
            assert_eq!(Mapping::parse(odd), None);
        }
    }

    #[test]
    fn only_a_dynamic_segment_without_requirements_may_grow() {
        let reason = |size: &str, mandatory: &[&str]| {
            let metadata = json!({
                "segments": {"0": {"size": size}},
                "config": {"requirements": {"mandatory": mandatory}},
            });
            header_refusal(Some(&metadata), "x").map(|found| found.reason)
        };
        assert_eq!(reason("dynamic", &[]), None);
        assert_eq!(reason("4096", &[]), Some(Reason::UnsupportedLuksHeader));
        assert_eq!(
            reason("dynamic", &["opal"]),
            Some(Reason::UnsupportedLuksHeader)
        );
        assert_eq!(
            reason("dynamic", &["online-reencrypt-v2"]),
            Some(Reason::Reencrypting)
        );
    }

    #[test]
    fn a_header_cannot_ask_for_a_huge_buffer() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..10_000 {
            let size = random.u64(..) >> random.u32(..64);
            let header = [*b"LUKS\xba\xbe\0\x02", size.to_be_bytes()].concat();
            assert!(metadata_length(&header).is_none_or(|length| length < 4 << 20));
        }
    }
}
