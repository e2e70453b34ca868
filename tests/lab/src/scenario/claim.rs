//! A PVC, with a PV and a StorageClass of its own.

use std::sync::Arc;

use serde_json::{Value, json};

use super::namespace::Scope;
use super::{
    Controller, Event, Mode, Pod, PodBuilder, Source, bytes_of, quantity, storage_class, text,
};
use crate::eventually;

const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";

/// A claim that does not exist yet.
#[must_use]
pub struct ClaimBuilder {
    scope: Arc<Scope>,
    class: Value,
    volume: Value,
    claim: Value,
}

impl ClaimBuilder {
    pub(super) fn new(scope: Arc<Scope>, source: Source, bytes: u64) -> Self {
        let name = scope.new_name("volume");
        let size = json!({"storage": quantity(bytes)});
        let class = storage_class(&name, &source.provisioner);
        let mut volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": source.spec});
        volume["spec"]["capacity"] = size.clone();
        volume["spec"]["storageClassName"] = name.as_str().into();
        let claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"namespace": scope.name, "name": scope.new_name("claim")},
            "spec": {"storageClassName": name, "volumeName": name, "resources": {"requests": size}},
        });
        Self {
            scope,
            class,
            volume,
            claim,
        }
        .access_mode("ReadWriteOnce")
    }

    /// `volumeMode: Block`.
    pub fn block(self) -> Self {
        self.on_both("volumeMode", json!("Block"))
    }

    pub fn access_mode(self, mode: &str) -> Self {
        self.on_both("accessModes", json!([mode]))
    }

    fn on_both(mut self, field: &str, value: Value) -> Self {
        self.volume["spec"][field] = value.clone();
        self.claim["spec"][field] = value;
        self
    }

    /// Sets an annotation on the claim.
    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.edit_claim(|claim| claim["metadata"]["annotations"][key] = value.into())
    }

    pub fn class_annotation(self, key: &str, value: &str) -> Self {
        self.edit_class(|class| class["metadata"]["annotations"][key] = value.into())
    }

    pub fn edit_claim(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.claim);
        self
    }

    pub fn edit_volume(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.volume);
        self
    }

    pub fn edit_class(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.class);
        self
    }

    /// Creates all three, and waits until the claim is bound.
    pub fn create(mut self) -> Claim {
        let claim = self.handle();
        let api = &self.scope.api;
        let wait_for_volume = |phase: &str| {
            eventually(&format!("the PV to be {phase}"), || {
                api.get(&claim.volume_path())["status"]["phase"] == phase
            });
        };
        api.create(&self.class);
        api.create(&self.volume);
        wait_for_volume("Available");
        // The binder's two workers often conflict over the PV. A change to the claim, here the
        // removal of a label, makes it go on without waiting for its next round.
        self.claim["metadata"]["labels"]["binding"] = "true".into();
        api.create(&self.claim);
        wait_for_volume("Bound");
        let unlabelled = json!({"metadata": {"labels": {"binding": null}}});
        api.patch(&claim.path(), &unlabelled);
        claim.wait_until_bound();
        claim
    }

    /// Creates the class and the PV, has a tool create the claim from its manifest, and waits until it is bound.
    pub fn applied_by(self, tool: impl FnOnce(&Value)) -> Claim {
        self.scope.api.create(&self.class);
        self.scope.api.create(&self.volume);
        tool(&self.claim);
        let claim = self.handle();
        claim.wait_until_bound();
        claim
    }

    /// Makes only the class and the PV, for the generic ephemeral volume of the pod that it returns.
    /// The claim exists once the pod does.
    pub fn ephemeral(self) -> (Claim, PodBuilder) {
        self.scope.api.create(&self.class);
        self.scope.api.create(&self.volume);
        let mut claim = self.handle();
        let source = json!({"ephemeral": {"volumeClaimTemplate": {"spec": self.claim["spec"]}}});
        let pod = PodBuilder::new(self.scope, source, claim.block);
        claim.name = format!("{}-data", pod.name());
        (claim, pod)
    }

    /// Makes only the PV, for a claim that a controller will make in an existing class.
    pub(super) fn reserved_for(mut self, claim: &str, class: &str) -> Claim {
        self.claim["metadata"]["name"] = claim.into();
        self.class["metadata"]["name"] = class.into();
        self.volume["spec"]["storageClassName"] = class.into();
        self.volume["spec"]["claimRef"] = json!({"namespace": self.scope.name, "name": claim});
        self.scope.api.create(&self.volume);
        self.handle()
    }

    /// Makes only the PV, as a provisioner does for a claim that waits. The handle deletes nothing.
    pub(super) fn provisioned_for(mut self, waiting: &Value) -> Claim {
        let (metadata, spec) = (&waiting["metadata"], &waiting["spec"]);
        self.volume["metadata"]["name"] = crate::unique("pv").into();
        self = self.on_both("volumeMode", spec["volumeMode"].clone());
        self = self.on_both("accessModes", spec["accessModes"].clone());
        let name = |field: &Value| text(field).expect("a name");
        let mut claim =
            self.reserved_for(&name(&metadata["name"]), &name(&spec["storageClassName"]));
        claim.owner = false;
        claim
    }

    fn handle(&self) -> Claim {
        let name = |object: &Value| text(&object["metadata"]["name"]).expect("a name");
        Claim {
            scope: Arc::clone(&self.scope),
            name: name(&self.claim),
            volume: name(&self.volume),
            class: name(&self.class),
            block: self.claim["spec"]["volumeMode"] == "Block",
            owner: true,
        }
    }
}

/// Dropping it deletes the claim, its PV and its class.
pub struct Claim {
    pub(super) scope: Arc<Scope>,
    name: String,
    volume: String,
    class: String,
    block: bool,
    owner: bool,
}

impl Claim {
    /// Returns its message.
    #[track_caller]
    pub fn wait_for_event(&self, reason: &str) -> String {
        eventually(reason, || {
            self.events().into_iter().find(|it| it.reason == reason)
        })
        .message
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn volume_name(&self) -> &str {
        &self.volume
    }

    /// The API paths of the claim, its PV and its class.
    pub fn path(&self) -> String {
        self.scope
            .path(&format!("persistentvolumeclaims/{}", self.name))
    }

    pub fn volume_path(&self) -> String {
        format!("/api/v1/persistentvolumes/{}", self.volume)
    }

    pub fn class_path(&self) -> String {
        format!("{CLASSES}/{}", self.class)
    }

    /// The PVC as it is now.
    pub fn get(&self) -> Value {
        self.scope.api.get(&self.path())
    }

    /// The PV as it is now.
    pub fn volume(&self) -> Value {
        self.scope.api.get(&self.volume_path())
    }

    /// `status.capacity`.
    pub fn capacity(&self) -> u64 {
        bytes_of(&self.get()["status"]["capacity"]["storage"]).expect("a bound claim")
    }

    pub fn volume_capacity(&self) -> u64 {
        bytes_of(&self.volume()["spec"]["capacity"]["storage"]).expect("a capacity")
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        text(&self.get()["metadata"]["annotations"][key])
    }

    /// `volgrow.io/report`, parsed; null if there is none.
    pub fn report(&self) -> Value {
        self.annotation("volgrow.io/report")
            .map(|report| serde_json::from_str(&report).expect("a JSON report"))
            .unwrap_or_default()
    }

    pub fn events(&self) -> Vec<Event> {
        self.scope
            .events()
            .into_iter()
            .filter(|event| event.name == self.name)
            .collect()
    }

    #[track_caller]
    pub fn wait_until_bound(&self) {
        eventually("the claim to bind", || {
            (self.scope.api.try_get(&self.path())).is_ok_and(|it| it["status"]["phase"] == "Bound")
        });
    }

    /// Waits until `volgrow.io/state` is `state`.
    #[track_caller]
    pub fn wait_for_state(&self, state: &str) {
        eventually(&format!("the state {state}"), || {
            self.annotation("volgrow.io/state").as_deref() == Some(state)
        });
    }

    /// Waits until `status.capacity` is `bytes`.
    #[track_caller]
    pub fn wait_for_capacity(&self, bytes: u64) {
        eventually(&format!("a capacity of {bytes} bytes"), || {
            self.capacity() == bytes
        });
    }

    pub fn annotate(&self, key: &str, value: &str) {
        self.scope.api.patch(
            &self.path(),
            &json!({"metadata": {"annotations": {key: value}}}),
        );
    }

    /// Changes the request, as a user does.
    pub fn request(&self, bytes: u64) {
        let spec = json!({"resources": {"requests": {"storage": quantity(bytes)}}});
        self.scope.api.patch(&self.path(), &json!({"spec": spec}));
    }

    /// The controller's half of an expansion, a step at a time.
    pub fn controller(&self, mode: Mode) -> Controller<'_> {
        Controller::new(self, mode)
    }

    /// Raises the request and plays the controller up to the node's step. The disk is left as it is.
    pub fn expand(&self, bytes: u64, mode: Mode) {
        self.request(bytes);
        self.controller(mode).start();
        self.controller(mode).finish();
    }

    /// Describes a pod that writes to this claim.
    pub fn pod(&self) -> PodBuilder {
        let source = json!({"persistentVolumeClaim": {"claimName": self.name}});
        PodBuilder::new(Arc::clone(&self.scope), source, self.block)
    }

    /// Runs a pod that writes to this claim, and waits for its first write.
    pub fn writer(&self) -> Pod {
        self.pod().start()
    }

    /// A handle for another thread, which deletes nothing when dropped.
    pub(super) fn borrowed(&self) -> Self {
        Self {
            scope: Arc::clone(&self.scope),
            name: self.name.clone(),
            volume: self.volume.clone(),
            class: self.class.clone(),
            block: self.block,
            owner: false,
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.scope.explain_failure();
        if self.owner {
            for path in [self.path(), self.volume_path(), self.class_path()] {
                self.scope.api.delete(&path);
            }
        }
    }
}
