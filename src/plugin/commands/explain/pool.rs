//! What lies beneath a volume and is shared with others: a volume group, or an array's members. Pure.

use crate::model::{Layer, LayerKind};
use crate::plugin::output::size;

const DEEPEST: u8 = 10;

/// The volume's own layers, and those of its pool. A partition's disk counts as its own.
pub(super) fn split(layers: &[Layer]) -> (Vec<&Layer>, Vec<&Layer>) {
    let mut base_depth = None;
    layers.iter().partition(|layer| {
        if base_depth.is_some_and(|depth| layer.depth > depth) {
            return false;
        }
        base_depth = (layer.base && layer.kind != LayerKind::Partition).then_some(layer.depth);
        true
    })
}

/// From the top down, with the space that is unused in each layer.
pub(super) fn draw(layers: &[&Layer]) -> String {
    let Some(top) = layers.iter().map(|layer| layer.depth).min() else {
        return String::new();
    };
    let label = |layer: &&Layer| {
        let indent = "  ".repeat(layer.depth.saturating_sub(top).min(DEEPEST).into());
        format!("{indent}└ {} {}", layer.kind, layer.name)
    };
    let width = layers
        .iter()
        .map(|it| label(it).chars().count())
        .max()
        .unwrap_or_default();
    let lines = layers.iter().map(|layer| {
        let line = format!(
            "{:<width$} {:>9}  {}",
            label(layer),
            size(layer.bytes),
            layer.spare_room()
        );
        line.trim_end().to_owned()
    });
    let lines: Vec<_> = ["Beneath the volume".to_owned()]
        .into_iter()
        .chain(lines)
        .collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Bytes;
    use crate::model::LayerKind::*;

    #[test]
    fn a_group_is_drawn_apart_with_its_unused_space() {
        let stack = [
            (Xfs, 1, 0),
            (Lvm, 1, 0),
            (VolumeGroup, 4, 3),
            (PhysicalVolume, 4, 0),
            (Disk, 9, 5),
        ];
        let layers: Vec<_> = (stack.into_iter().zip(0..))
            .map(|((kind, gib, unused), depth)| Layer {
                unused: (unused > 0).then_some(Bytes::gib(unused)),
                base: kind == Lvm,
                depth,
                ..Layer::new(kind, "x", Some(Bytes::gib(gib)))
            })
            .collect();
        let (own, pool) = split(&layers);
        assert_eq!(own.len(), 2);
        let expected = "Beneath the volume\n\
                        └ volume-group x            4Gi  3Gi unused\n  \
                          └ physical-volume x       4Gi\n    \
                            └ disk x                9Gi  5Gi unused";
        assert_eq!(draw(&pool), expected);
    }
}
