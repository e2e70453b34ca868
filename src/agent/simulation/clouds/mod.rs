//! Replays days of usage through the real history and decision, against models of cloud disks, and
//! beside two other rules. docs/performance.md has the method and the figures.

mod disk;
mod rules;
mod workloads;

use std::time::Duration;

use fastrand::Rng;
use strum::IntoEnumIterator;
use volgrow_lab::GIB;

use self::disk::{Cloud, Disk};
use self::rules::Rule;
use self::workloads::{Kind, Workload};

const LENGTH: Duration = Duration::from_hours(72);
/// The agent samples every second. To save time, it gets that only within ten minutes of being full.
const SLOW_TICK: u64 = 10;

#[derive(Clone, Copy, Debug, Default)]
struct Outcome {
    seconds_full: u64,
    gib_hours: f64,
}

impl std::ops::AddAssign for Outcome {
    fn add_assign(&mut self, other: Self) {
        self.seconds_full += other.seconds_full;
        self.gib_hours += other.gib_hours;
    }
}

/// A writer that finds no room waits, and loses nothing.
fn replay(cloud: Cloud, kind: Kind, rule: Rule, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let size = rng.u64(20..500) * GIB;
    let mut used = size / 100 * rng.u64(30..80);
    let mut workload = Workload::draw(kind, size, used, rng);
    let (mut disk, mut autoscaler) = (Disk::new(cloud, size, rng), rule.start(cloud));
    let (mut outcome, mut now) = (Outcome::default(), 0);
    while now < LENGTH.as_secs() {
        let free = disk.size - used;
        let is_close = free < workload.rate(now) * 600 && free > 0;
        let tick = if is_close || disk.is_growing() {
            1
        } else {
            SLOW_TICK
        };
        let is_full;
        (used, is_full) = workload.advance(now, tick, used, disk.size);
        now += tick;
        disk.advance(now);
        if let Some(to) = autoscaler.look(now, &disk, used) {
            disk.request = to;
        }
        outcome += Outcome {
            seconds_full: u64::from(is_full) * tick,
            gib_hours: (disk.billed() / GIB * tick) as f64 / 3600.0,
        };
    }
    assert!(
        rule != Rule::Volgrow || disk.refused_for_count == 0,
        "{cloud:?} {kind:?} {seed}"
    );
    outcome
}

#[test]
#[ignore = "takes minutes: scripts/test simulation"]
fn volgrow_is_full_no_longer_than_other_rules_for_a_quarter_more_at_most() {
    let seeds = super::setting("SIMULATION_CLOUD_SEEDS").unwrap_or(5);
    println!(
        "| Disk | Workload | Hours full: volgrow | RDS | pvc-autoresizer | GiB-hours over RDS's |\n|---|---|---|---|---|---|"
    );
    let mut faults = Vec::new();
    for cloud in Cloud::iter() {
        let mut totals = [Outcome::default(); 3];
        let mut show = |name: &str, [ours, rds, autoresizer]: [Outcome; 3]| {
            let hours =
                [ours, rds, autoresizer].map(|it| it.seconds_full as f64 / 3600.0 / seeds as f64);
            let cost = ours.gib_hours / rds.gib_hours;
            println!(
                "| {cloud:?} | {name} | {:.2} | {:.2} | {:.2} | {cost:.2} |",
                hours[0], hours[1], hours[2]
            );
            let best = rds.seconds_full.min(autoresizer.seconds_full);
            if ours.seconds_full > best
                || (name == "All" && (ours.seconds_full == best || cost > 1.25))
            {
                faults.push(format!("{cloud:?} {name}"));
            }
        };
        for kind in Kind::iter() {
            let outcomes = [Rule::Volgrow, Rule::Rds, Rule::Autoresizer].map(|rule| {
                let mut sum = Outcome::default();
                (0..seeds).for_each(|seed| sum += replay(cloud, kind, rule, seed));
                sum
            });
            (totals.iter_mut().zip(outcomes)).for_each(|(total, outcome)| *total += outcome);
            show(&format!("{kind:?}"), outcomes);
        }
        show("All", totals);
    }
    assert_eq!(faults, [""; 0]);
}
