//! A chart and its image, as a user gets them.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::Cluster;
use crate::host::{check, checkout, installed, unique};

pub struct Release {
    pub(super) chart: PathBuf,
    image: PathBuf,
}

impl Cluster {
    /// The last release, with its image on the node. It is not optimised, which would take minutes.
    pub fn last_release(&self) -> Release {
        self.built_from_git("last-release")
    }

    /// The same as it was released, for a benchmark.
    pub fn optimised_last_release(&self) -> Release {
        self.built_from_git("last-release-optimised")
    }

    /// The lab has GKE's rule, and release 0.1.0 left this quota to the admin. Returns its path.
    pub fn allow_priority_class(&self) -> &'static str {
        let class = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]});
        self.create(&json!({
            "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"namespace": "volgrow", "name": "by-hand"},
            "spec": {"hard": {"pods": "10"}, "scopeSelector": {"matchExpressions": [class]}},
        }));
        "/api/v1/namespaces/volgrow/resourcequotas/by-hand"
    }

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

    fn built_from_git(&self, part: &str) -> Release {
        let files = installed(part);
        self.import(Release {
            chart: files.join("chart"),
            image: files.join("image.tar"),
        })
    }

    fn import(&self, release: Release) -> Release {
        self.guest.upload(&release.image, "/run/image.tar");
        (self.guest).sh("ctr --namespace k8s.io images import /run/image.tar; rm /run/image.tar");
        release
    }
}
