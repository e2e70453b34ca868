//! The file from which an interrupted replacement is finished.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::manifest::Manifest;
use crate::claim::pod::is_object_name;
use crate::model::Bytes;
use crate::plugin::error::Error;

pub(super) const VERSION: u32 = 1;
/// Several times the largest object that an API server stores.
const MOST_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Saved {
    pub version: u32,
    pub template: String,
    pub size: Bytes,
    pub force: bool,
    pub skip_failed: bool,
    pub sync_suspended: bool,
    /// These tell this cluster from another.
    pub claim_uids: Vec<String>,
    pub server: String,
    /// The pods' revision, set just before the deletion. Without it, a set that is gone was deleted
    /// by someone else.
    pub deleted_at_revision: Option<String>,
    /// With its old size and its own retention policy.
    pub stateful_set: Manifest,
}

impl Saved {
    /// Not the working directory, which may be a repository: a pod template can hold secrets.
    pub(super) fn default_path(&self) -> PathBuf {
        let (set, now) = (
            &self.stateful_set,
            Timestamp::now().strftime("%Y%m%dT%H%M%S%3f"),
        );
        let name = format!("{}.{}.{now}.json", set.namespace(), set.name());
        let home = std::env::home_dir().unwrap_or_default();
        home.join(".kube").join("volgrow").join(name)
    }

    pub(super) fn load(path: &Path) -> Result<Self, Error> {
        let wrong = |why: String| Error::Resume(path.display().to_string(), why);
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                wrong("there is no such file; a resize removes it when it ends".into())
            }
            _ => wrong(error.to_string()),
        })?;
        // serde's message would quote the file.
        let saved = serde_json::from_slice(&bytes).ok().filter(Self::is_valid);
        saved.ok_or_else(|| wrong("this plugin's resize --update-template did not write it".into()))
    }

    fn is_valid(&self) -> bool {
        let set = &self.stateful_set;
        self.version == VERSION
            && [set.namespace(), set.name()]
                .into_iter()
                .all(is_object_name)
            && (set.size_of(&self.template)).is_some_and(|size| size < self.size)
    }

    /// Never overwrites a file, which may be all that is left of another set.
    pub(super) fn create(&self, path: &Path) -> Result<(), Error> {
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        let written = made.and_then(|()| self.write_new(path));
        written
            .and_then(|()| sync_directory(path))
            .map_err(unsaved(path))
    }

    /// Leaves the old content or the new, whenever it is interrupted.
    pub(super) fn update(&self, path: &Path) -> Result<(), Error> {
        let draft = path.with_added_extension("new");
        let _ = fs::remove_file(&draft);
        let renamed = (self.write_new(&draft)).and_then(|()| fs::rename(&draft, path));
        renamed
            .and_then(|()| sync_directory(path))
            .map_err(unsaved(path))
    }

    fn write_new(&self, path: &Path) -> io::Result<()> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(path)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.sync_all()
    }
}

fn sync_directory(file: &Path) -> io::Result<()> {
    let directory = file.parent().filter(|_| cfg!(unix));
    directory.map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}

fn unsaved(path: &Path) -> impl Fn(io::Error) -> Error {
    |error| Error::Save(path.display().to_string(), error)
}
