//! A StatefulSet to replace, and the ways to interrupt that.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use volgrow_lab::{
    Claim, GIB, Namespace, Output, StatefulSet, driverless_csi, eventually, volgrow_binary,
};

use crate::{plane, request_of};

pub const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

/// A set of two replicas of 1Gi, whose pods no kubelet starts.
pub struct Scene {
    pub set: StatefulSet,
    pub claims: [Claim; 2],
    pub ns: Namespace,
    pub directory: TempDir,
}

impl Scene {
    pub fn describe(policy: &str) -> Self {
        let ns = plane().namespace();
        let mut set = ns.stateful_set(2, GIB);
        set.manifest["spec"][POLICY] = json!({"whenDeleted": policy, "whenScaled": policy});
        set.manifest["spec"]["template"]["spec"]["nodeName"] = Value::Null;
        // So that a set without either is tried too.
        if policy == "Delete" {
            set.manifest["metadata"]["labels"] = json!({"team": "storage"});
            set.manifest["metadata"]["annotations"] = json!({"note": "kept"});
        }
        let claims = [0, 1].map(|ordinal| set.provide(ordinal, driverless_csi()));
        let directory = TempDir::new().unwrap();
        Self {
            set,
            claims,
            ns,
            directory,
        }
    }

    pub fn new(policy: &str) -> Self {
        let scene = Self::describe(policy);
        scene.set.create();
        scene.settle();
        scene
    }

    /// Waits until the controller has adopted all that is the set's.
    pub fn settle(&self) {
        self.claims.iter().for_each(Claim::wait_until_bound);
        eventually("the set to own its objects", || {
            let set = self.set.get();
            let owns_claims = set["spec"][POLICY]["whenDeleted"] == "Delete";
            let is_right = |it: &Value| {
                let is_owned =
                    it["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
                is_owned == (owns_claims || it["spec"]["accessModes"].is_null())
            };
            set["status"]["replicas"] == 2 && self.objects().iter().all(is_right)
        });
    }

    fn objects(&self) -> Vec<Value> {
        let ns = self.ns.name();
        let paths = [
            format!("/api/v1/namespaces/{ns}/pods"),
            format!("/api/v1/namespaces/{ns}/persistentvolumeclaims"),
            format!("/apis/apps/v1/namespaces/{ns}/controllerrevisions"),
        ];
        paths.iter().flat_map(|path| plane().list(path)).collect()
    }

    /// All that a replacement must keep.
    pub fn identity(&self) -> Value {
        // A new set has no revision until its controller has acted on it.
        let mut set = eventually("the set's status", || {
            Some(self.set.get())
                .filter(|set| set["status"]["observedGeneration"] == set["metadata"]["generation"])
        });
        set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"].take();
        let objects = self.objects();
        let uids = objects
            .iter()
            .map(|it| json!([it["metadata"]["uid"], it["metadata"]["deletionTimestamp"]]));
        let (metadata, revision) = (&set["metadata"], &set["status"]["updateRevision"]);
        json!([
            Vec::from_iter(uids),
            metadata["labels"],
            metadata["annotations"],
            set["spec"],
            revision
        ])
    }

    #[track_caller]
    pub fn assert_resized(&self, gib: u64, before: &Value) {
        self.settle();
        assert_eq!(self.set.template_size(), gib * GIB);
        assert_eq!(self.claims.each_ref().map(request_of), [gib * GIB; 2]);
        assert_eq!(self.identity(), *before);
        assert!(!fs::exists(self.file()).unwrap());
    }

    pub fn file(&self) -> String {
        format!("{}/db.json", self.directory.path().display())
    }

    fn arguments(&self, gib: u64) -> String {
        let (ns, file) = (self.ns.name(), self.file());
        format!("resize sts/db -n {ns} --to {gib}Gi --update-template --yes --save-to {file}")
    }

    pub fn resize(&self, gib: u64, more: &str) -> Output {
        plane().plugin(&format!("{} {more}", self.arguments(gib)))
    }

    pub fn resume(&self) -> Output {
        plane().plugin(&format!("resize --resume {}", self.file()))
    }

    /// Kills the plugin as it is about to print for the `nth` time, which it does after each step.
    pub fn kill_before_printing(&self, nth: u32, gib: u64) -> (bool, String) {
        let printed = self.directory.path().join("printed");
        let mut strace = plane().command("strace");
        strace
            .args(["--output=/dev/null", "--trace=write", "--trace-path"])
            .arg(&printed);
        strace.arg(format!("--inject=write:signal=KILL:when={nth}"));
        strace.arg(volgrow_binary().with_file_name("kubectl-volgrow"));
        strace
            .args(self.arguments(gib).split(' '))
            .stdout(fs::File::create(&printed).unwrap());
        let output = Output::from(strace.output().unwrap());
        assert!([0, 137].contains(&output.status), "{output}");
        (!output.success(), fs::read_to_string(printed).unwrap())
    }

    /// Has the API server refuse what `condition` matches, until the policy's binding is deleted.
    pub fn refuse(&self, operation: &str, condition: &str) -> String {
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": [operation, "UPDATE"], "resources": ["statefulsets"]});
        let condition = format!("request.operation != 'UPDATE' && ({condition})");
        plane().refuse(self.ns.name(), rule, &condition, &self.set.path())
    }
}
