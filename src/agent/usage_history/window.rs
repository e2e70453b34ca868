//! The one estimator of how fast a figure is rising.

use std::collections::VecDeque;
use std::time::Duration;

use crate::agent::time::Time;
use crate::model::{Bytes, Rate};

/// A window keeps about this many points, however long it is.
const POINTS: u32 = 30;
const THIRD: u32 = POINTS / 3;
/// The stretch that is left out is this many points long.
const BUSIEST: u32 = 2 * THIRD;
/// Samples may be this far apart even in the shortest window.
const USUAL_GAP: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Window {
    pub length: Duration,
    /// Oldest first. The last is always the latest sample.
    points: VecDeque<(Time, Bytes)>,
}

impl Window {
    pub(super) fn new(length: Duration) -> Self {
        let points = VecDeque::new();
        Self { length, points }
    }

    pub(super) fn record(&mut self, now: Time, size: Bytes) {
        let (spacing, longest_gap) = (self.part(1), self.part(THIRD).max(USUAL_GAP));
        let mut latest = self.points.iter().rev().copied();
        match (latest.next(), latest.next()) {
            // A burst in the gap would look like a steady rise.
            (Some(last), _) if now.since(last.0) > longest_gap => self.points.clear(),
            (Some(last), Some(before))
                if last.0.since(before.0) < spacing || (before.1, last.1) == (size, size) =>
            {
                self.points.pop_back();
            }
            _ => {}
        }
        self.points.push_back((now, size));
        while (self.points.get(1)).is_some_and(|second| now.since(second.0) >= self.length) {
            self.points.pop_front();
        }
    }

    /// Whether the samples reach back to the window's start.
    pub(super) fn is_covered(&self) -> bool {
        let ends = self.points.front().zip(self.points.back());
        ends.is_some_and(|(first, last)| last.0.since(first.0) >= self.length)
    }

    /// The rate outside the busiest two thirds of the window, so that no shorter burst counts.
    pub(super) fn lasting_rate(&self) -> Rate {
        let outside =
            |start: u32| self.rate(&[(0, start), (start.saturating_add(BUSIEST), POINTS)]);
        // Two bursts would pass that test, but leave one third quiet.
        match self.thirds() {
            [Rate(0), ..] => Rate(0),
            [slowest, ..] => (0..=THIRD).map(outside).fold(slowest.times(2), Rate::min),
        }
    }

    /// The rate in each third, slowest first.
    pub(super) fn thirds(&self) -> [Rate; 3] {
        let thirds = [(0, THIRD), (THIRD, BUSIEST), (BUSIEST, POINTS)];
        let mut rates = thirds.map(|third| self.rate(&[third]));
        rates.sort();
        rates
    }

    /// Over these stretches together. Their ends are counted in points, back from the latest.
    fn rate(&self, stretches: &[(u32, u32)]) -> Rate {
        let (mut rise, mut time) = (Bytes::ZERO, Duration::ZERO);
        for &(newer, older) in stretches {
            let [newer, older] = [newer, older].map(|it| self.sample_before(self.part(it)));
            rise = rise.saturating_add(newer.1.saturating_sub(older.1));
            time = time.saturating_add(older.0.saturating_sub(newer.0));
        }
        Rate::of(rise, time)
    }

    fn part(&self, points: u32) -> Duration {
        (self.length.saturating_mul(points).checked_div(POINTS)).unwrap_or_default()
    }

    /// The age and size of the latest sample that is at least this old. A line between two samples
    /// would spread one burst over two stretches.
    fn sample_before(&self, age: Duration) -> (Duration, Bytes) {
        let now = self.points.back().map(|it| it.0).unwrap_or_default();
        let index = (self.points).partition_point(|point| now.since(point.0) >= age);
        let older = (index.checked_sub(1)).and_then(|index| self.points.get(index));
        match (older, self.points.get(index)) {
            (Some(older), Some(newer)) if newer.1 != older.1 => (now.since(older.0), older.1),
            // The size stood still, as it is taken to have before the first sample.
            (older, newer) => (age, older.or(newer).map_or(Bytes::ZERO, |it| it.1)),
        }
    }
}
