//! The task of one claim. It feeds a reconciler with what the watches show, and carries out its effects.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Fuse, FusedFuture, FutureExt};

use super::claim_watches::ClaimWatches;
use super::context::Context;
use crate::agent::api::load::jittered;
use crate::agent::reconciler::{Effect, Input, Job, Measurement, Reconciler};
use crate::agent::telemetry::restart::Restarts;
use crate::claim::pod::ClaimKey;
use crate::model::{Finding, Reason};
use crate::stack::{self, Options, Volume};

/// A healthy volume is measured, never rescanned, about this often: ext4 may have recorded an error.
const HEALTHY_RECHECK: Duration = Duration::from_mins(5);

pub(crate) async fn run(context: Arc<Context>, claim: ClaimKey, mut watches: ClaimWatches) {
    let mut restarts = Restarts::new(&context.metrics, "claim");
    while restarts
        .panics(reconcile(&context, &claim, &mut watches))
        .await
    {
        tokio::select! {
            () = restarts.pause() => {}
            () = context.stopping.cancelled() => return,
        }
    }
}

async fn reconcile(context: &Context, claim: &ClaimKey, watches: &mut ClaimWatches) {
    let mut reconciler = Reconciler::new(Arc::clone(&context.config), jittered(HEALTHY_RECHECK));
    let mut disk = Fuse::<BoxFuture<'_, Input>>::terminated();
    let mut api = Fuse::<BoxFuture<'_, Input>>::terminated();
    let registered = context.volumes.register(claim, context.clock);
    let mut stopping = std::pin::pin!(context.stopping.cancelled().fuse());

    let mut input = Input::Observed(watches.observe());
    loop {
        for effect in reconciler.handle(input, context.clock.now()) {
            match effect {
                Effect::Measure(job, rule) => {
                    let watched = Arc::clone(&registered.0);
                    let measure = move |volume: &Volume, options: &Options| Measurement {
                        found: stack::check(volume, options),
                        sample: match volume {
                            Volume::Filesystem(mount) => watched.sample(mount, rule),
                            Volume::Block(_) => None,
                        },
                    };
                    let measuring = context.measuring.run(move || call_engine(job, measure));
                    disk = measuring.map(Box::new).map(Input::Measured).boxed().fuse();
                }
                Effect::Grow(job, layers) => {
                    let metrics = Arc::clone(&context.metrics);
                    let growing = call_engine(job, move |volume, options| {
                        let growth =
                            stack::grow_only(volume, options, &|kind| layers.include(kind));
                        metrics.count(&growth);
                        growth
                    });
                    disk = growing.map(Box::new).map(Input::Grown).boxed().fuse();
                }
                Effect::Send(request) => {
                    api = context
                        .api
                        .send(request)
                        .map(Input::Answered)
                        .boxed()
                        .fuse();
                }
                Effect::ShowStatus(status) => registered.0.show(status),
                Effect::TimeExpansion(took) => context.metrics.time_expansion(took),
                Effect::Exit => return,
            }
        }
        // The watches come before the outcomes, so that no decision rests on an older view than need be.
        input = tokio::select! {
            biased;
            () = &mut stopping => Input::Stopping,
            () = watches.changed() => Input::Observed(watches.observe()),
            outcome = &mut api => outcome,
            outcome = &mut disk => outcome,
            () = context.clock.sleep_until(reconciler.next_wake()) => Input::Woken,
            // A measurement that is running may have missed the news, so that waits for its end.
            () = registered.0.wake.notified(), if disk.is_terminated() => Input::Woken,
        };
    }
}

/// Starts at once, on a thread of its own, where a stuck disk delays only this volume.
fn call_engine<T: Send + 'static>(
    job: Job,
    call: impl FnOnce(&Volume, &Options) -> T + Send + 'static,
) -> impl Future<Output = Result<T, Finding>> {
    let span = tracing::Span::current();
    let work = tokio::task::spawn_blocking(move || {
        let _in_span = span.enter();
        let volume = match job.raw_block {
            true => Volume::mapped_at(&job.mount).map_err(|error| error.finding().clone())?,
            false => Volume::Filesystem(job.mount),
        };
        Ok(call(&volume, &job.options))
    });
    work.map(|joined| {
        joined.unwrap_or_else(|error| {
            let message = format!("The engine stopped: {error}.");
            Err(Finding::new(Reason::MeasurementFailed, message))
        })
    })
}
