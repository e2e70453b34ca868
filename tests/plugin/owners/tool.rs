//! The real programs that apply a manifest.

use std::fs::{create_dir_all, write};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    /// `helm3` or `helm`.
    Helm(&'static str),
    Kubectl(&'static [&'static str]),
}

pub const HELM_3: Tool = Tool::Helm("helm3");
pub const HELM_4: Tool = Tool::Helm("helm");
pub const CLIENT_SIDE: Tool = Tool::Kubectl(&[]);
pub const SERVER_SIDE: Tool = Tool::Kubectl(&["--server-side"]);
pub const FORCING_CONFLICTS: Tool = Tool::Kubectl(&["--server-side", "--force-conflicts"]);
pub const FORCING: Tool = Tool::Kubectl(&["--force"]);

/// One claim's manifest, in the hands of one tool.
pub struct Manifest {
    plane: &'static ControlPlane,
    tool: Tool,
    claim: Value,
    directory: tempfile::TempDir,
}

impl Tool {
    pub fn create(self, plane: &'static ControlPlane, claim: ClaimBuilder) -> (Manifest, Claim) {
        let mut manifest = Manifest {
            plane,
            tool: self,
            claim: Value::Null,
            directory: tempfile::tempdir().unwrap(),
        };
        let claim = claim.applied_by(|claim| {
            manifest.claim = claim.clone();
            expect(&manifest.apply("1Gi"), 0, &[]);
        });
        (manifest, claim)
    }
}

impl Manifest {
    pub fn apply(&self, size: &str) -> Output {
        let (mut claim, chart) = (self.claim.clone(), self.directory.path().to_str().unwrap());
        claim["spec"]["resources"]["requests"]["storage"] = size.into();
        let file = format!("{chart}/templates/claim.yaml");
        create_dir_all(format!("{chart}/templates")).unwrap();
        write(&file, claim.to_string()).unwrap();
        write(
            format!("{chart}/Chart.yaml"),
            "{apiVersion: v2, name: app, version: 1.0.0}",
        )
        .unwrap();
        match self.tool {
            Tool::Helm(_) => self
                .helm(&["upgrade", "--install", self.release(), chart])
                .unwrap(),
            Tool::Kubectl(flags) => self
                .plane
                .try_kubectl(&[&["apply", "-f", &file], flags].concat()),
        }
    }

    /// To the first revision. `None` if the tool is not Helm.
    pub fn roll_back(&self) -> Option<Output> {
        self.helm(&["rollback", self.release(), "1"])
    }

    pub fn release(&self) -> &str {
        self.claim["metadata"]["name"].as_str().unwrap()
    }

    fn helm(&self, arguments: &[&str]) -> Option<Output> {
        let Tool::Helm(part) = self.tool else {
            return None;
        };
        let namespace = ["-n", self.claim["metadata"]["namespace"].as_str().unwrap()];
        Some(
            self.plane
                .try_helm_of(part, &[arguments, &namespace].concat()),
        )
    }
}
