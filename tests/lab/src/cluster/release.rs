//! A chart and its image, as a user gets them.

use std::path::PathBuf;
use std::process::Command;

use super::Cluster;
use crate::host::{check, checkout, unique};

pub struct Release {
    pub(super) chart: PathBuf,
    image: PathBuf,
}

impl Cluster {
    /// What `scripts/release` makes of today's programs, with its image on the node.
    pub fn next_release(&self) -> Release {
        let files = self.path(&unique("release"));
        let mut release = Command::new(checkout().join("scripts/release"));
        // Another name than the image has that the lab has imported already.
        release.args([
            "--no-build",
            "--arch=amd64",
            "--repository=localhost/released/volgrow",
        ]);
        check(release.arg("--output").arg(&files));
        let ending = |end: &str| {
            let mut paths = files.read_dir().unwrap().map(|it| it.unwrap().path());
            paths
                .find(|it| it.to_string_lossy().ends_with(end))
                .expect(end)
        };
        self.import(Release {
            chart: ending(".tgz"),
            image: ending("image.tar"),
        })
    }

    fn import(&self, release: Release) -> Release {
        self.guest.upload(&release.image, "/run/image.tar");
        (self.guest).sh("ctr --namespace k8s.io images import /run/image.tar; rm /run/image.tar");
        release
    }
}
