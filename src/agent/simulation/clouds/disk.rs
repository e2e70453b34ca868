//! A cloud disk behind a resizer. The limits are written out here, apart from the agent's table.

use fastrand::Rng;
use volgrow_lab::{GIB, TIB};

const HOUR: u64 = 3600;

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumIter)]
pub enum Cloud {
    Ebs,
    HyperdiskBalanced,
    HyperdiskThroughput,
    Azure,
}

pub struct Disk {
    cloud: Cloud,
    pub size: u64,
    pub request: u64,
    /// Seconds from an accepted call to the larger filesystem.
    delay: u64,
    /// The size under way, and when it arrives.
    growing: Option<(u64, u64)>,
    modifications: Vec<u64>,
    /// The resizer's next call, and its pause after that.
    retry: (u64, u64),
    /// Calls that came a minute or more before the provider's count allowed.
    pub refused_for_count: u32,
}

impl Disk {
    pub fn new(cloud: Cloud, size: u64, rng: &mut Rng) -> Self {
        Self {
            cloud,
            size,
            request: size,
            delay: if cloud == Cloud::Azure {
                rng.u64(20..60)
            } else {
                rng.u64(5..25)
            },
            growing: None,
            modifications: Vec::new(),
            retry: (0, 1),
            refused_for_count: 0,
        }
    }

    pub fn is_growing(&self) -> bool {
        self.growing.is_some()
    }

    pub fn billed(&self) -> u64 {
        match self.cloud {
            Cloud::Azure => self.size.next_power_of_two(),
            _ => self.size,
        }
    }

    /// The largest size that needs no detach.
    pub fn most(&self) -> u64 {
        if self.cloud == Cloud::Azure {
            4 * TIB
        } else {
            16 * TIB
        }
    }

    /// When the provider's count, and when its optimizing, allows another modification.
    fn allowed_at(&self) -> (u64, u64) {
        let after = |count: usize, hours: u64| {
            self.modifications
                .iter()
                .nth_back(count - 1)
                .map_or(0, |at| at + hours * HOUR)
        };
        match self.cloud {
            Cloud::Ebs => (
                after(4, 24),
                after(1, 0)
                    + self.size / GIB * 6 * HOUR / 1024 * u64::from(!self.modifications.is_empty()),
            ),
            Cloud::HyperdiskBalanced => (after(2, 4), 0),
            Cloud::HyperdiskThroughput => (after(1, 6), 0),
            Cloud::Azure => (0, 0),
        }
    }

    pub fn accepts(&self, now: u64) -> bool {
        let (by_count, optimized) = self.allowed_at();
        now >= by_count.max(optimized)
    }

    pub fn advance(&mut self, now: u64) {
        if let Some((size, _)) = self.growing.take_if(|(_, at)| *at <= now) {
            self.size = size;
        }
        if self.request <= self.size || self.is_growing() || now < self.retry.0 {
            return;
        }
        if self.accepts(now) && self.request <= self.most() {
            self.growing = Some((self.request.next_multiple_of(GIB), now + self.delay));
            self.modifications.push(now);
            self.retry = (0, 1);
        } else {
            // The first of a series may have been put off by optimizing, unknown to the agent.
            self.refused_for_count +=
                u32::from(self.cloud != Cloud::Ebs && now + 60 < self.allowed_at().0);
            self.retry = (now + self.retry.1, (self.retry.1 * 2).min(300));
        }
    }
}
