//! What applications write over three days.

use fastrand::Rng;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, strum::EnumIter)]
pub enum Kind {
    /// A tenth to a half of the first size each day.
    Steady,
    /// Two to six times the first size, at 50 to 250 MiB/s.
    Restore,
    /// Each night 20% to 60% of the first size, at 20 to 100 MiB/s. A tenth of it stays.
    NightlyBatch,
    /// 2 to 20 MiB/s for 6 to 24 hours, and then someone deletes it.
    RunawayLog,
    /// Twice a day, a second copy of half the data at 50 to 150 MiB/s, on top of slow growth.
    Compaction,
}

/// Writes so much, and then frees some.
struct Job {
    start: u64,
    rate: u64,
    left: u64,
    freed: u64,
}

pub struct Workload {
    trickle: u64,
    /// Last first. One that is late holds up the next.
    jobs: Vec<Job>,
}

impl Workload {
    pub fn draw(kind: Kind, size: u64, used: u64, rng: &mut Rng) -> Self {
        let (start, share) = (rng.u64(2 * HOUR..12 * HOUR), |percent| size / 100 * percent);
        let job = |start, rate, left, freed| Job {
            start,
            rate,
            left,
            freed,
        };
        let (trickle, mut jobs) = match kind {
            Kind::Steady => (share(rng.u64(10..50)) / DAY, Vec::new()),
            Kind::Restore => (
                0,
                vec![job(
                    start,
                    rng.u64(50..250) * MIB,
                    share(rng.u64(200..600)),
                    0,
                )],
            ),
            Kind::NightlyBatch => {
                let (rate, bytes) = (rng.u64(20..100) * MIB, share(rng.u64(20..60)));
                (
                    0,
                    Vec::from_iter(
                        (0..3).map(|day| job(start + day * DAY, rate, bytes, bytes / 10 * 9)),
                    ),
                )
            }
            Kind::RunawayLog => {
                let rate = rng.u64(2..20) * MIB;
                let bytes = rate * rng.u64(6 * HOUR..DAY);
                (0, vec![job(start, rate, bytes, bytes)])
            }
            Kind::Compaction => {
                let (rate, daily) = (rng.u64(50..150) * MIB, share(rng.u64(2..10)));
                let copy = |half_day| (used + daily * half_day / 2) / 2;
                let jobs = (0..6).map(|it| job(start + it * DAY / 2, rate, copy(it), copy(it)));
                (daily / DAY, jobs.collect())
            }
        };
        jobs.reverse();
        Self { trickle, jobs }
    }

    pub fn rate(&self, now: u64) -> u64 {
        self.trickle
            + self
                .jobs
                .last()
                .filter(|it| it.start <= now)
                .map_or(0, |it| it.rate)
    }

    /// Returns the usage after this many seconds, and whether a write found no room.
    pub fn advance(&mut self, now: u64, seconds: u64, used: u64, size: u64) -> (u64, bool) {
        let job = self.jobs.last_mut().filter(|it| it.start <= now);
        let of_job = job.as_ref().map_or(0, |it| it.left.min(it.rate * seconds));
        let wanted = of_job + self.trickle * seconds;
        let written = wanted.min(size - used);
        if let Some(job) = job {
            job.left -= of_job.min(written);
        }
        let freed = self.jobs.pop_if(|it| it.left == 0).map_or(0, |it| it.freed);
        (used + written - freed, written < wanted)
    }
}
