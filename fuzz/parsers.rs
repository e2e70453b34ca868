//! One program for all of `volgrow::fuzz`, so that it is linked once. `FUZZ_TARGET` chooses.
#![no_main]

use std::sync::LazyLock;

use volgrow::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.into_iter().find(|(name, _)| *name == wanted);
    found.expect("FUZZ_TARGET names a directory in fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
