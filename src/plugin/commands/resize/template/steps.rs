//! The writes that replace a StatefulSet. Any of them may be the last that this process makes.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Replacement;
use super::checks::Stage;
use super::dependents::{Adoption, Dependent, Kind, adoption};
use super::manifest::{Manifest, POLICY, retaining_policy};
use crate::claim::annotation::RETENTION_POLICY;
use crate::model::printable;
use crate::plugin::commands::resize::plan::Item;
use crate::plugin::error::Error;
use crate::plugin::output::print_stderr;

const POLL: Duration = Duration::from_millis(100);
/// For the controller and the garbage collector to do their part.
const STEP_TIMEOUT: Duration = Duration::from_mins(2);
/// For the controller to see a change that was made just before the checks.
const CONTROLLER_LAG: Duration = Duration::from_secs(5);

enum Step {
    Took(&'static str),
    /// With what it waits for.
    Awaits(String),
    Finished,
}

impl Replacement<'_> {
    /// Saves the set, and says how to finish, before anything is changed.
    pub(crate) async fn start(
        &mut self,
        claims: &[Item],
        print: &mut impl FnMut(&str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.is_under_way {
            self.saved.claim_uids = claims.iter().map(|item| item.uid.clone()).collect();
            // Now, since the set lets go of its claims before it is deleted.
            self.record_dependents(&[Kind::Claim]).await?;
            self.saved.create(&self.file)?;
            self.is_under_way = true;
        }
        let command = printable(&self.resume_command().unwrap_or_default());
        print(&format!(
            "\nIf this is interrupted, finish it with:\n  {command}\n"
        ))
    }

    pub(crate) async fn finish(
        &mut self,
        print: &mut impl FnMut(&str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut last_step, label) = (Instant::now(), format!("sts/{}", self.api.name));
        loop {
            let awaited = match self.next_step().await {
                Ok(Step::Took(step)) => {
                    print(&format!("{label}: {step}"))?;
                    last_step = Instant::now();
                    continue;
                }
                Ok(Step::Finished) => {
                    let template = printable(&self.saved.template);
                    return print(&format!(
                        "{label}: the template {template} has {}",
                        self.saved.size
                    ));
                }
                Ok(Step::Awaits(what)) => Error::TimedOut(what),
                Err(error) if error.may_pass() => error,
                Err(error) => return Err(error),
            };
            if last_step.elapsed() > STEP_TIMEOUT {
                return Err(awaited);
            }
            sleep(POLL.max(last_step.elapsed().div_f64(10.0))).await;
        }
    }

    async fn next_step(&mut self) -> Result<Step, Error> {
        match self.stage().await?.map_err(Error::Replacement)? {
            Stage::Present(live) if live.deletes_claims() => self.retain_claims(&live).await,
            Stage::Present(live) if live.is_observed() => self.delete(&live).await,
            Stage::Present(_) => Ok(Step::Awaits("the StatefulSet's controller".into())),
            Stage::Deleting => Ok(Step::Awaits("the garbage collector".into())),
            Stage::Gone => self.create().await,
            Stage::Edited => Err(self.abandon().await),
            Stage::Replaced(live) => self.complete(&live).await,
        }
    }

    async fn record_dependents(&mut self, kinds: &[Kind]) -> Result<(), Error> {
        let uid = self.saved.stateful_set.uid();
        let owned = self.api.owned_by(uid, kinds).await?;
        let found = Vec::from_iter(
            owned
                .iter()
                .filter_map(|(kind, it)| Dependent::of(*kind, it, uid)),
        );
        self.saved.dependents.retain(|it| !kinds.contains(&it.kind));
        self.saved.dependents.extend(found);
        Ok(())
    }

    async fn complete(&mut self, live: &Manifest) -> Result<Step, Error> {
        self.restore_field_managers(live).await?;
        let mut lost = Vec::new();
        for kind in [Kind::Claim, Kind::Pod, Kind::Revision] {
            for (dependent, adoption) in self.hand_over(kind, live.uid()).await? {
                match adoption {
                    Adoption::Done => {}
                    Adoption::Due => {
                        return Ok(Step::Awaits(format!(
                            "the new set to own the {kind} {}",
                            dependent.name
                        )));
                    }
                    Adoption::Lost(why) => lost.push(why),
                }
            }
        }
        self.remove_file();
        match lost.is_empty() {
            true => Ok(Step::Finished),
            false => Err(Error::Replacement(format!(
                "the StatefulSet has the new size, but {}",
                lost.join(", and ")
            ))),
        }
    }

    /// Says where each dependent of this kind stands. The controller adopts pods and revisions, but
    /// no claim of a replica that is scaled away or not yet started, so claims are given to it.
    async fn hand_over(
        &self,
        kind: Kind,
        set_uid: &str,
    ) -> Result<Vec<(&Dependent, Adoption)>, Error> {
        let (objects, mut outcomes) = (self.api.objects(kind).await?, Vec::new());
        for dependent in self.saved.dependents.iter().filter(|it| it.kind == kind) {
            let now = objects.iter().find(|it| it.uid == dependent.uid);
            let adoption = adoption(dependent, now, set_uid);
            if let (Kind::Claim, Adoption::Due, Some(claim)) = (kind, &adoption, now) {
                let old = &dependent.reference;
                let new = OwnerReference {
                    uid: set_uid.into(),
                    ..old.clone()
                };
                self.api
                    .replace_owner(&(kind, claim.clone()), &old.uid, Some(&new), false)
                    .await?;
            }
            outcomes.push((dependent, adoption));
        }
        Ok(outcomes)
    }

    /// The stage, once the controller has had a moment to see the set's last change.
    pub(super) async fn observed_stage(&self) -> Result<Result<Stage, String>, Error> {
        let started = Instant::now();
        loop {
            match self.stage().await? {
                Ok(Stage::Present(live))
                    if !live.is_observed() && started.elapsed() < CONTROLLER_LAG =>
                {
                    sleep(POLL).await
                }
                stage => return Ok(stage),
            }
        }
    }

    /// Under `Delete`, the controller could give a claim its owner back while the set is being
    /// orphaned, and the garbage collector would then delete that claim.
    async fn retain_claims(&self, live: &Manifest) -> Result<Step, Error> {
        let own = self.saved.stateful_set.policy().to_string();
        self.set_policy(live, &retaining_policy(), Some(own))
            .await?;
        // If something keeps putting `Delete` back, setting it again is no progress.
        Ok(match live.own_policy() {
            None => Step::Took("set to retain its claims"),
            Some(_) => Step::Awaits("the policy Retain to stay set".into()),
        })
    }

    async fn set_policy(
        &self,
        live: &Manifest,
        policy: &Value,
        own: Option<String>,
    ) -> Result<(), Error> {
        let version = live.at("/metadata/resourceVersion");
        let metadata = json!({"resourceVersion": version, "annotations": {RETENTION_POLICY: own}});
        let change = json!({"metadata": metadata, "spec": {POLICY: policy}});
        self.api.patch(change, false).await.map(drop)
    }

    async fn delete(&mut self, live: &Manifest) -> Result<Step, Error> {
        // The controller releases no claim of a replica that is scaled away, or that comes after one
        // which is not ready.
        let owned = self.api.owned_by(live.uid(), &[Kind::Claim]).await?;
        for claim in &owned {
            self.api
                .replace_owner(claim, live.uid(), None, false)
                .await?;
        }
        if !owned.is_empty() {
            return Ok(Step::Awaits(
                "the StatefulSet to let go of its claims".into(),
            ));
        }
        if let Some(why) = self.deletion_refusals(live).await?.pop() {
            return Err(Error::Replacement(why));
        }
        self.record_dependents(&[Kind::Pod, Kind::Revision]).await?;
        self.saved.stateful_set.update_metadata(live);
        self.saved.deleted_at_revision = Some(live.text("/status/updateRevision").into());
        self.saved.update(&self.file)?;
        let deletion = self.api.orphan(live, false).await;
        // Not the error alone: the client repeats a request, whose first attempt may have succeeded.
        let still_stands = |it: Manifest| it.uid() == live.uid() && !it.is_being_deleted();
        if matches!(deletion, Err(Error::Refused { code: 400..500, .. }))
            && self.api.get().await?.is_some_and(still_stands)
        {
            self.saved.deleted_at_revision = None;
            self.saved.update(&self.file)?;
        }
        deletion.map(|()| Step::Took("deleted, leaving its pods"))
    }

    async fn create(&self) -> Result<Step, Error> {
        if let Some(why) = self.creation_refusal().await? {
            return Err(Error::Replacement(why));
        }
        (self.api.create(&self.successor(&self.api.name), false)).await?;
        Ok(Step::Took("created again"))
    }

    /// Otherwise the plugin would own every field, and Helm's or kubectl's next server-side apply
    /// would conflict with it.
    async fn restore_field_managers(&self, live: &Manifest) -> Result<(), Error> {
        let managers = self.saved.stateful_set.list("/metadata/managedFields");
        if managers.is_empty() || !live.is_managed_by_plugin() {
            return Ok(());
        }
        let change = json!({"metadata": {"uid": live.uid(), "managedFields": managers}});
        self.api.patch(change, false).await.map(drop)
    }

    /// Leaves an edited set as its editor meant it. Returns why the command ends.
    pub(super) async fn abandon(&mut self) -> Error {
        let started = Instant::now();
        // After an edit, the controller is busy writing the set's status.
        while let Err(error) = self.restore_policy().await {
            if !error.may_pass() || started.elapsed() > STEP_TIMEOUT {
                return error;
            }
            sleep(POLL).await;
        }
        self.remove_file();
        Error::Edited(self.api.name.clone())
    }

    async fn restore_policy(&self) -> Result<(), Error> {
        let old = &self.saved.stateful_set;
        let is_marked =
            |it: &Manifest| it.uid() == old.uid() && it.annotation(RETENTION_POLICY).is_some();
        let Some(live) = self.api.get().await?.filter(is_marked) else {
            return Ok(());
        };
        let policy = if live.is_retained_by_plugin() {
            old.policy()
        } else {
            live.policy()
        };
        if policy.get("whenDeleted") == old.policy().get("whenDeleted") {
            self.hand_over(Kind::Claim, old.uid()).await?;
        }
        self.set_policy(&live, policy, None).await
    }

    fn remove_file(&mut self) {
        self.is_under_way = false;
        if let Err(error) = std::fs::remove_file(&self.file) {
            print_stderr(
                "warning",
                &format!("cannot remove {}: {error}", self.file.display()),
            );
        }
    }
}
