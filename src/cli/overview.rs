//! The answer of `check --all`: one row for each filesystem.

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::{self, Exit, Format};
use crate::model::{Assessment, Bytes, Finding, Reason, Verdict, printable};
use crate::stack::{self, Volume};
use serde::Serialize;
use serde_json::json;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    path: String,
    fs_type: String,
    bytes: Option<Bytes>,
    #[serde(flatten)]
    found: Assessment,
}

impl Entry {
    pub fn new(path: PathBuf, volume: &Volume, found: Assessment) -> Self {
        let mount = match volume {
            Volume::Filesystem(mount) => Some(mount),
            Volume::Block(_) => None,
        };
        // One that the engine does not know still has the size that `df` shows.
        let as_df = || Some(stack::fs_stats(mount?).ok()?.total);
        Self {
            path: path.to_string_lossy().into_owned(),
            fs_type: mount.map(|mount| mount.fs_type.clone()).unwrap_or_default(),
            bytes: found
                .layers
                .first()
                .and_then(|top| top.bytes)
                .or_else(as_df),
            found,
        }
    }

    fn cause(&self) -> Option<Finding> {
        let found = &self.found;
        let unknown = found
            .reason
            .map(|reason| Finding::new(reason, &found.message));
        (found.obstacle.clone())
            .or(unknown)
            .or(found.held_back.clone())
            .or(found.blockers.first().cloned())
    }

    /// A filesystem that volgrow does not grow, such as the EFI partition's, is no error here.
    fn exit(&self) -> Exit {
        match self.found.reason {
            Some(Reason::UnsupportedFilesystem) => Exit::Done,
            _ => Exit::of(self.found.verdict, Exit::RoomToGrow),
        }
    }
}

pub fn print(format: Format, entries: &[Entry]) -> ExitCode {
    let is_met = |exit: &Exit| entries.iter().any(|entry| entry.exit() == *exit);
    let worst = [Exit::Error, Exit::Blocked, Exit::RoomToGrow]
        .into_iter()
        .find(is_met);
    let answer = match format {
        Format::Json => format!("{:#}", json!({"items": entries})),
        Format::Text => text(entries),
    };
    output::print(std::io::stdout(), &answer, worst.unwrap_or(Exit::Done))
}

fn text(entries: &[Entry]) -> String {
    let header = [
        "MOUNT",
        "TYPE",
        "SIZE",
        "COULD REACH",
        "VERDICT",
        "HELD BACK BY",
    ];
    let rows = entries.iter().map(|entry| {
        [
            printable(&entry.path),
            printable(&entry.fs_type),
            output::size(entry.bytes),
            output::size(entry.found.could_reach),
            entry.found.verdict.to_string(),
            entry
                .cause()
                .map_or("-".into(), |cause| cause.reason.to_string()),
        ]
    });
    let details = entries.iter().filter_map(|entry| {
        let (found, cause) = (&entry.found, entry.cause());
        let has_news = found.verdict == Verdict::Grow || cause.is_some();
        let unsaid = cause.filter(|cause| !found.message.contains(&cause.message));
        let unsaid = unsaid
            .map(|cause| format!(" {}", cause.message))
            .unwrap_or_default();
        has_news.then(|| format!("{}: {}{unsaid}", printable(&entry.path), found.message))
    });
    let paragraphs: Vec<_> = [output::table(header, rows)]
        .into_iter()
        .chain(details)
        .collect();
    paragraphs.join("\n\n")
}
