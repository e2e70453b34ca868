//! Properties of the planner and its verdicts, over seeded random stacks.

use std::num::NonZeroU64;

use fastrand::Rng;

use super::*;
use crate::model::{Assessment, LayerKind, Verdict};
use crate::stack::assess::assess;
use crate::stack::node::{Driver, Fixed, round_down};

/// A layer with a header, which grows in whole units.
#[derive(Clone, Copy, Debug)]
struct Toy {
    size: Bytes,
    header: Bytes,
    unit: NonZeroU64,
    ceiling: Option<Bytes>,
    blocker: Option<Reason>,
}

impl Driver for Toy {
    fn fit(&self, room: Bytes) -> Bytes {
        round_down(room.saturating_sub(self.header), self.unit)
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        size.saturating_add(self.header)
    }
}

/// Layers over paths to one disk. Each is named by its index, paths first.
#[derive(Clone, Debug)]
struct World {
    /// What the kernel believes, and the truth.
    paths: Vec<(Bytes, Bytes)>,
    /// Bottom first.
    layers: Vec<Toy>,
    wanted: Option<Bytes>,
}

impl World {
    fn random(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let scale = random.choice([1 << 12, 1 << 40, u64::MAX]).unwrap();
        let mut size = || Bytes(random.u64(1000..scale));
        let (known, other, wanted) = (size(), size(), size());
        let truth = random.choice([known, other, known.max(other)]).unwrap();
        let mut paths = vec![(known, truth); random.usize(1..=3)];
        if random.u8(..10) == 0 {
            paths[0].1 = known;
        }
        let mut room = known;
        let layers = (0..random.usize(1..=3)).map(|_| {
            let blockers = [Reason::FilesystemErrors, Reason::PassphraseNeeded];
            let mut toy = Toy {
                size: Bytes::ZERO,
                header: Bytes(random.u64(..100)),
                unit: NonZeroU64::new(random.u64(1..100)).unwrap(),
                ceiling: (random.u8(..4) == 0).then(|| Bytes(random.u64(..scale))),
                blocker: blockers.get(random.usize(..12)).copied(),
            };
            toy.size = toy.fit(random.choice([room, Bytes(room.0 / 2)]).unwrap());
            room = toy.size;
            toy
        });
        Self {
            layers: layers.collect(),
            paths,
            wanted: random.bool().then_some(wanted),
        }
    }

    fn assess(&self) -> Assessment {
        let path = |(index, &(size, actual)): (usize, &(Bytes, Bytes))| Node {
            actual,
            ..Node::new(LayerKind::Scsi, &index.to_string(), size, Fixed)
        };
        let mut below: Vec<_> = self.paths.iter().enumerate().map(path).collect();
        for (index, toy) in (self.paths.len()..).zip(&self.layers) {
            below = vec![Node {
                below,
                ceiling: toy.ceiling.map(|size| Ceiling {
                    size,
                    finding: Finding::new(Reason::InodeCountLimit, ""),
                }),
                blockers: Vec::from_iter(toy.blocker.map(|reason| Finding::new(reason, ""))),
                ..Node::new(LayerKind::Crypt, &index.to_string(), toy.size, *toy)
            }];
        }
        let stack = Stack {
            name: String::new(),
            members: below,
        };
        assess(&Plan::new(&stack, self.wanted))
    }

    /// Takes the planned steps, and fails on one that would do harm.
    fn grow(&mut self) {
        for step in self.assess().steps {
            assert!(step.to > step.from, "shrinks: {self:?}");
            let index: usize = step.name.parse().unwrap();
            let Some(index) = index.checked_sub(self.paths.len()) else {
                assert_eq!(step.to, self.paths[index].1, "{self:?}");
                self.paths[index].0 = step.to;
                continue;
            };
            let smallest_path = self.paths.iter().map(|path| path.0).min().unwrap();
            let room = self.layers[..index]
                .last()
                .map_or(smallest_path, |lower| lower.size);
            let toy = self.layers[index];
            assert!(
                toy.footprint(step.to) <= room,
                "passes the device: {self:?}"
            );
            assert!(
                toy.ceiling.is_none_or(|most| step.to <= most),
                "passes the ceiling: {self:?}"
            );
            assert_eq!(toy.blocker, None, "ignores a blocker: {self:?}");
            self.layers[index].size = step.to;
        }
    }
}

fn worlds() -> impl Iterator<Item = World> {
    (0..20_000).map(World::random)
}

#[test]
fn steps_are_safe_and_one_pass_is_enough() {
    let mut grown = 0;
    for mut world in worlds() {
        let before = world.assess();
        world.grow();
        let after = world.assess();
        assert_eq!(after.steps, [], "{world:?}");
        assert_eq!(
            before.obstacle.map(|found| found.reason),
            after.reason,
            "{world:?}"
        );
        grown += usize::from(before.verdict == Verdict::Grow);
    }
    assert!(grown > 5000);
}

#[test]
fn at_max_means_that_the_base_is_used_and_covers_what_is_wanted() {
    for mut world in worlds() {
        world.grow();
        let found = world.assess();
        let coverage = found.coverage.unwrap();
        assert!(coverage.in_use <= coverage.base, "{world:?}");
        if found.verdict == Verdict::AtMax {
            assert_eq!(coverage.in_use, coverage.base, "{world:?}");
            assert!(Some(coverage.in_use) >= world.wanted, "{world:?}");
        }
    }
}

#[test]
fn contradictory_measurements_stop_every_step() {
    for world in worlds() {
        let shrank = world.paths.iter().any(|(known, truth)| truth < known);
        let disagree = world.paths.iter().any(|path| path.1 != world.paths[0].1);
        let found = world.assess();
        if shrank {
            assert_eq!(found.reason, Some(Reason::DeviceShrank), "{world:?}");
        } else if disagree {
            assert_eq!(found.reason, Some(Reason::PathsDisagree), "{world:?}");
        }
    }
}

#[test]
fn a_small_disk_is_blamed_after_real_blockers_and_before_a_passphrase() {
    for mut world in worlds() {
        world.grow();
        let found = world.assess();
        let arrived = Some(found.coverage.unwrap().base) >= world.wanted;
        match found.reason {
            Some(Reason::PassphraseNeeded) => assert!(arrived, "{world:?}"),
            Some(Reason::DeviceTooSmall) => assert!(!arrived, "{world:?}"),
            _ => {}
        }
    }
    let mut world = World::random(0);
    world.paths = vec![(Bytes::gib(1), Bytes::gib(1))];
    world.wanted = Some(Bytes::gib(2));
    world.layers = vec![Toy {
        size: Bytes::gib(1),
        header: Bytes::ZERO,
        unit: NonZeroU64::MIN,
        ceiling: None,
        blocker: Some(Reason::FilesystemErrors),
    }];
    assert_eq!(world.assess().reason, Some(Reason::FilesystemErrors));
}
