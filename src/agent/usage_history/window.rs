//! The rate at which a size has kept rising over a length of time.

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

type Point = (Time, Bytes);

#[derive(Debug)]
pub(super) struct Window {
    pub length: Duration,
    /// Oldest first. The last is always the latest sample.
    points: VecDeque<Point>,
}

impl Window {
    pub(super) fn new(length: Duration) -> Self {
        Self {
            length,
            points: VecDeque::new(),
        }
    }

    pub(super) fn record(&mut self, now: Time, size: Bytes) {
        let (spacing, longest_gap) = (self.part(1), self.unbusy_length().max(USUAL_GAP));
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

    /// The rise outside the busiest two thirds of the window, so that no shorter burst counts.
    /// Before the first sample, the size is taken to have stood still.
    pub(super) fn rate(&self) -> Rate {
        let whole = self.rise(0, POINTS);
        if whole == Bytes::ZERO {
            return Rate(0);
        }
        let stretches = (0..).zip(BUSIEST..=POINTS);
        let busiest = stretches
            .map(|(newer, older)| self.rise(newer, older))
            .max();
        Rate::of(
            whole.saturating_sub(busiest.unwrap_or(whole)),
            self.unbusy_length(),
        )
    }

    /// The rate in each third, slowest first. Their ends are samples, since the line between two
    /// would spread one burst over two thirds.
    pub(super) fn thirds(&self) -> [Rate; 3] {
        let latest = self.points.back().map(|point| point.0).unwrap_or_default();
        let age_and_size = |points| match self.neighbours(self.part(points)) {
            (Some((at, size)), Some(next)) if next.1 != size => (latest.since(at), size),
            // The samples of a size that stood still have been merged.
            (older, newer) => (self.part(points), older.or(newer).unwrap_or_default().1),
        };
        let [now, first, second, start] = [0, THIRD, BUSIEST, POINTS].map(age_and_size);
        let rate = |(newer, older): ((Duration, Bytes), (Duration, Bytes))| {
            Rate::of(
                newer.1.saturating_sub(older.1),
                older.0.saturating_sub(newer.0),
            )
        };
        let mut rates = [(now, first), (first, second), (second, start)].map(rate);
        rates.sort();
        rates
    }

    fn rise(&self, newer: u32, older: u32) -> Bytes {
        (self.size_before(newer)).saturating_sub(self.size_before(older))
    }

    fn part(&self, points: u32) -> Duration {
        (self.length.saturating_mul(points).checked_div(POINTS)).unwrap_or_default()
    }

    fn unbusy_length(&self) -> Duration {
        self.part(THIRD)
    }

    /// The size this many points before the latest sample, on the line between its neighbours.
    fn size_before(&self, points: u32) -> Bytes {
        let Some(&(now, _)) = self.points.back() else {
            return Bytes::ZERO;
        };
        let age = self.part(points);
        match self.neighbours(age) {
            (Some((start, from)), Some((end, to))) => {
                let elapsed = now.since(start).saturating_sub(age).as_millis();
                let change = u128::from(from.0.abs_diff(to.0)).saturating_mul(elapsed);
                let change = change.checked_div(end.since(start).as_millis());
                let change = Bytes(change.and_then(|it| it.try_into().ok()).unwrap_or_default());
                match from <= to {
                    true => from.saturating_add(change),
                    false => from.saturating_sub(change),
                }
            }
            (older, newer) => older.or(newer).map_or(Bytes::ZERO, |point| point.1),
        }
    }

    /// The latest point that is at least this old, and the one after it.
    fn neighbours(&self, age: Duration) -> (Option<Point>, Option<Point>) {
        let Some(&(now, _)) = self.points.back() else {
            return (None, None);
        };
        let index = (self.points).partition_point(|point| now.since(point.0) >= age);
        let older = (index.checked_sub(1)).and_then(|index| self.points.get(index));
        (older.copied(), self.points.get(index).copied())
    }
}
