//! Calls the engine off the async thread, where a stuck disk delays only its own volume.

use crate::model::{Assessment, Finding, Growth, Reason, Usage};
use crate::stack::{self, Mount, Options, Volume};

/// One volume, and how it may grow.
#[derive(Clone, Debug)]
pub(super) struct Job {
    pub mount: Mount,
    pub raw_block: bool,
    pub options: Options,
}

/// What one look at a volume found.
pub(super) struct Measured {
    pub found: Assessment,
    pub usage: Option<Usage>,
}

impl Job {
    pub(super) async fn check(self) -> Result<Measured, Finding> {
        self.off_thread(|volume, options| Measured {
            found: stack::check(volume, options),
            usage: match volume {
                Volume::Filesystem(mount) => stack::usage(mount).ok(),
                Volume::Block(_) => None,
            },
        })
        .await
    }

    pub(super) async fn grow(self) -> Result<Growth, Finding> {
        self.off_thread(stack::grow).await
    }

    async fn off_thread<T: Send + 'static>(
        self,
        call: fn(&Volume, &Options) -> T,
    ) -> Result<T, Finding> {
        let span = tracing::Span::current();
        let work = move || {
            let _in_span = span.enter();
            let volume = match self.raw_block {
                true => Volume::mapped_at(&self.mount).map_err(|error| error.finding().clone())?,
                false => Volume::Filesystem(self.mount),
            };
            Ok(call(&volume, &self.options))
        };
        let stopped = |error| {
            Finding::new(
                Reason::MeasurementFailed,
                format!("The engine stopped: {error}."),
            )
        };
        tokio::task::spawn_blocking(work).await.map_err(stopped)?
    }
}
