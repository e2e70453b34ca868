//! Waiting for something to become true.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Long enough for an emulated guest on a busy machine.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);

/// What a probe may return: `true`, `Some` or `Ok` end the wait. The last `Err` is shown on a timeout.
pub trait Outcome {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("last seen: {error:?}"))
    }
}

/// Polls until `probe` succeeds, and returns its value. Panics after two minutes.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, probe: impl FnMut() -> O) -> O::Value {
    eventually_within(TIMEOUT, what, probe)
}

/// [`eventually`], with another limit.
#[track_caller]
pub fn eventually_within<O: Outcome>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    loop {
        match probe().into_result() {
            Ok(value) => return value,
            Err(last) if start.elapsed() > limit => {
                panic!("waited {limit:?} in vain for: {what}\n{last}")
            }
            // Quick answers are seen quickly, and long waits leave the CPU to the guest.
            Err(_) => std::thread::sleep(
                (start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(500)),
            ),
        }
    }
}
