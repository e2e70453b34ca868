//! dm-integrity. It is never grown, but discovery goes on beneath it, so that its tags and
//! journal do not count as unused space, and a larger disk is noticed.

use std::num::NonZeroU64;

use super::context::Context;
use super::guards::exclusive_lower;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::Error;
use crate::stack::error::Measuring;
use crate::stack::node::{LayerOps, Node};
use crate::sys::{Device, SECTOR};

struct Integrity {
    size: Bytes,
    /// The offset and the journal.
    header: Bytes,
    tag_size: u64,
    block_size: NonZeroU64,
}

impl Integrity {
    /// `device offset tag_size mode count option...`
    fn parse(parameters: &str, size: Bytes) -> Option<Self> {
        let mut words = parameters.split(' ');
        let offset: u64 = words.nth(1)?.parse().ok()?;
        let tag_size = words.next()?.parse().ok()?;
        let option = |name| words.clone().find_map(|word| word.strip_prefix(name));
        let journal: u64 = option("journal_sectors:").unwrap_or("0").parse().ok()?;
        Some(Self {
            size,
            header: Bytes(offset.checked_add(journal)?.checked_mul(SECTOR)?),
            tag_size,
            block_size: option("block_size:").unwrap_or("512").parse().ok()?,
        })
    }
}

impl LayerOps for Integrity {
    /// An estimate: the kernel pads the tags, by less than the slack allowed here.
    fn fit(&self, room: Bytes) -> Bytes {
        let slack = Bytes(self.size.0 / 64).saturating_add(Bytes::mib(4));
        match room.saturating_sub(self.footprint(self.size)) {
            spare if spare > slack => self.size.saturating_add(spare),
            _ => self.size,
        }
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        let tags = Bytes((size.0 / self.block_size).saturating_mul(self.tag_size));
        size.saturating_add(tags).saturating_add(self.header)
    }
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    let (name, uuid) = (&device.name, device.dm_uuid());
    if !["CRYPT-INTEGRITY-", "CRYPT-SUBDEV-"]
        .iter()
        .any(|owner| uuid.starts_with(owner))
    {
        return Ok(None);
    }
    let table = context
        .queries
        .dm_table(device)
        .or_fail_to("read the table of", name)?;
    let ops = (table.filter(|table| table.target_type() == "integrity"))
        .and_then(|table| Integrity::parse(table.parameters(), size));
    let (Some(ops), Some(lower)) = (ops, exclusive_lower(device)?) else {
        return Ok(None);
    };
    let mut node = Node::new(LayerKind::Integrity, name, size, ops);
    node.blockers.push(refusal(name));
    Ok(Some(node.over(context.discover(&lower)?)))
}

pub(super) fn refusal(name: &str) -> Finding {
    let message = format!(
        "{name} has integrity protection, and new space would have no valid tags. Copy the data \
         to a larger volume."
    );
    Finding::new(Reason::IntegrityProtected, message)
}

/// Reads the bytes as a table's parameters.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(data: &[u8]) {
    let size = Bytes::gib(1);
    if let Some(layer) = Integrity::parse(&String::from_utf8_lossy(data), size) {
        assert_eq!(layer.fit(layer.footprint(size)), size);
    }
}
