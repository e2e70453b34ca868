//! Properties of the planner and its verdicts, over seeded random stacks.

use std::num::NonZeroU64;

use fastrand::Rng;

use super::*;
use crate::model::{Assessment, LayerKind, Verdict};
use crate::stack::assess::assess;
use crate::stack::node::{Ceiling, Fixed, LayerOps, round_down};

/// A layer with a header, which grows in whole units.
#[derive(Clone, Copy, Debug)]
struct FakeLayer {
    size: Bytes,
    header: Bytes,
    unit: NonZeroU64,
    ceiling: Option<Bytes>,
    blocker: Option<Reason>,
}

impl LayerOps for FakeLayer {
    fn fit(&self, room: Bytes) -> Bytes {
        round_down(room.saturating_sub(self.header), self.unit)
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        size.saturating_add(self.header)
    }
}

/// Layers over paths to one disk. Each is named by its index, paths first.
#[derive(Clone, Debug)]
struct Model {
    /// What the kernel believes, and the truth.
    paths: Vec<(Bytes, Bytes)>,
    /// Bottom first.
    layers: Vec<FakeLayer>,
    wanted: Option<Bytes>,
}

impl Model {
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
            let mut fake = FakeLayer {
                size: Bytes::ZERO,
                header: Bytes(random.u64(..100)),
                unit: NonZeroU64::new(random.u64(1..100)).unwrap(),
                ceiling: (random.u8(..4) == 0).then(|| Bytes(random.u64(..scale))),
                blocker: blockers.get(random.usize(..12)).copied(),
            };
            fake.size = fake.fit(random.choice([room, Bytes(room.0 / 2)]).unwrap());
            room = fake.size;
            fake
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
        for (index, fake) in (self.paths.len()..).zip(&self.layers) {
            below = vec![Node {
                below,
                ceiling: fake.ceiling.map(|size| Ceiling {
                    size,
                    finding: Finding::new(Reason::InodeCountLimit, ""),
                }),
                blockers: Vec::from_iter(fake.blocker.map(|reason| Finding::new(reason, ""))),
                ..Node::new(LayerKind::Crypt, &index.to_string(), fake.size, *fake)
            }];
        }
        let stack = Stack {
            mounted_above: None,
            name: String::new(),
            members: below,
        };
        let options = Options {
            wanted: self.wanted.map(Wanted::Exactly),
            ..Options::default()
        };
        assess(&Plan::new(&stack, &options))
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
            let fake = self.layers[index];
            assert!(
                fake.footprint(step.to) <= room,
                "passes the device: {self:?}"
            );
            assert!(
                fake.ceiling.is_none_or(|most| step.to <= most),
                "passes the ceiling: {self:?}"
            );
            assert_eq!(fake.blocker, None, "ignores a blocker: {self:?}");
            self.layers[index].size = step.to;
        }
    }
}

fn worlds() -> impl Iterator<Item = Model> {
    (0..20_000).map(Model::random)
}

#[test]
fn steps_are_safe_and_one_pass_is_enough() {
    let mut grown = 0;
    for mut model in worlds() {
        let before = model.assess();
        model.grow();
        let after = model.assess();
        assert_eq!(after.steps, [], "{model:?}");
        assert_eq!(
            before.obstacle.map(|found| found.reason),
            after.reason,
            "{model:?}"
        );
        grown += usize::from(before.verdict == Verdict::Grow);
    }
    assert!(grown > 5000);
}

#[test]
fn at_max_means_that_the_base_is_used_and_covers_what_is_wanted() {
    for mut model in worlds() {
        model.grow();
        let found = model.assess();
        let coverage = found.coverage.unwrap();
        assert!(coverage.in_use <= coverage.base, "{model:?}");
        if found.verdict == Verdict::AtMax {
            assert_eq!(coverage.in_use, coverage.base, "{model:?}");
            assert!(Some(coverage.in_use) >= model.wanted, "{model:?}");
        }
    }
}

#[test]
fn contradictory_measurements_stop_every_step() {
    for model in worlds() {
        let shrank = model.paths.iter().any(|(known, truth)| truth < known);
        let disagree = model.paths.iter().any(|path| path.1 != model.paths[0].1);
        let found = model.assess();
        if shrank {
            assert_eq!(found.reason, Some(Reason::DeviceShrank), "{model:?}");
        } else if disagree {
            assert_eq!(found.reason, Some(Reason::PathsDisagree), "{model:?}");
        }
    }
}

#[test]
fn a_small_disk_is_blamed_after_real_blockers_and_before_a_passphrase() {
    for mut model in worlds() {
        model.grow();
        let found = model.assess();
        let arrived = Some(found.coverage.unwrap().base) >= model.wanted;
        match found.reason {
            Some(Reason::PassphraseNeeded) => assert!(arrived, "{model:?}"),
            Some(Reason::DeviceTooSmall) => assert!(!arrived, "{model:?}"),
            _ => {}
        }
    }
    let mut model = Model::random(0);
    model.paths = vec![(Bytes::gib(1), Bytes::gib(1))];
    model.wanted = Some(Bytes::gib(2));
    model.layers = vec![FakeLayer {
        size: Bytes::gib(1),
        header: Bytes::ZERO,
        unit: NonZeroU64::MIN,
        ceiling: None,
        blocker: Some(Reason::FilesystemErrors),
    }];
    assert_eq!(model.assess().reason, Some(Reason::FilesystemErrors));
}
