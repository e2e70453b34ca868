//! The file from which an interrupted replacement is finished.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependents::Dependent;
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
    #[serde(default)]
    pub allow_drift: bool,
    pub sync_suspended: bool,
    #[serde(default)]
    pub refuses_large_step: bool,
    /// What the new set must come to own.
    #[serde(default)]
    pub dependents: Vec<Dependent>,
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
        directory().join(format!("{}.{}.{now}.json", set.namespace(), set.name()))
    }

    /// The latest file that an unfinished replacement of this set has left in the usual place.
    pub(super) fn left_behind(namespace: &str, name: &str) -> Option<PathBuf> {
        let files = fs::read_dir(directory())
            .ok()?
            .flatten()
            .map(|it| it.path());
        files
            .filter(|file| {
                file.extension().is_some_and(|it| it == "json")
                    && Self::is_of(file, namespace, name)
            })
            .max()
    }

    pub(super) fn is_of(file: &Path, namespace: &str, name: &str) -> bool {
        Self::load(file).is_ok_and(|it| {
            (it.stateful_set.namespace(), it.stateful_set.name()) == (namespace, name)
        })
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
        Self::parse(&bytes).map_err(wrong)
    }

    /// serde's own messages would quote the file.
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let foreign = || "resize --update-template did not write it".to_owned();
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as that")?;
        let json: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                match (error.is_eof(), text.contains(r#""version""#)) {
                    (true, _) => "it is cut short; find a whole copy".into(),
                    (false, true) => format!("its JSON is broken at line {}", error.line()),
                    (false, false) => foreign(),
                }
            })?;
        match json.get("version").and_then(Value::as_u64) {
            Some(later) if later > VERSION.into() => Err(format!(
                "it has format version {later}, which needs a newer plugin"
            )),
            _ => serde_json::from_value(json)
                .ok()
                .filter(Self::is_valid)
                .ok_or_else(foreign),
        }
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

fn directory() -> PathBuf {
    std::env::home_dir()
        .unwrap_or_default()
        .join(".kube")
        .join("volgrow")
}

fn sync_directory(file: &Path) -> io::Result<()> {
    let directory = file.parent().filter(|_| cfg!(unix));
    directory.map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}

fn unsaved(path: &Path) -> impl Fn(io::Error) -> Error {
    |error| Error::Save(path.display().to_string(), error)
}
