//! `resize --update-template`: replaces a StatefulSet, since its claim templates cannot be edited.
//! docs/statefulsets.md gives the steps and their reasons.
//!
//! Each step follows from the saved file and the set as it is now, so that a first run and a
//! resumed one take the same path.

mod api;
mod checks;
mod manifest;
mod plan;
mod saved;
mod steps;

use std::path::PathBuf;

use serde_json::json;

pub(super) use plan::TemplatePlan;

use super::plan::Outcome;
use crate::plugin::cluster::Cluster;
use crate::plugin::error::Error;
use crate::plugin::selection::Scope;
use api::SetApi;
use checks::Stage;
use manifest::{Manifest, POLICY, retaining_policy};
use saved::Saved;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("replacing").args(["update_template", "resume"]))]
pub(super) struct Arguments {
    /// Also replace the StatefulSet by one whose claim template has the new size; no pod restarts
    #[arg(long, conflicts_with_all = ["by", "selector", "node", "class"])]
    update_template: bool,
    /// Confirm that Argo CD or Flux is not syncing the StatefulSet
    #[arg(long, requires = "replacing")]
    sync_suspended: bool,
    /// Where to keep the StatefulSet while it is replaced [default: in ~/.kube/volgrow]
    #[arg(long, value_name = "FILE", requires = "update_template")]
    save_to: Option<PathBuf>,
    /// Finish an interrupted --update-template from the file that it named
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["targets", "selector", "node", "class", "all_namespaces", "template"])]
    pub resume: Option<PathBuf>,
}

pub(super) struct Replacement<'a> {
    api: SetApi<'a>,
    saved: Saved,
    file: PathBuf,
    /// Whether the file exists, and there is still something to finish from it.
    is_under_way: bool,
}

impl<'a> Replacement<'a> {
    /// `None` unless the arguments ask for one. A resumed one fills in the scope and the arguments.
    pub(super) async fn prepare(
        cluster: &'a Cluster,
        scope: &mut Scope,
        arguments: &mut super::Arguments,
    ) -> Result<Option<Self>, Error> {
        let mut replacement = match &arguments.replacing.resume {
            Some(file) => Self::new(cluster, Saved::load(file)?, file.clone(), true)?,
            None if arguments.replacing.update_template => {
                let saved = read_set(cluster, scope, arguments).await?;
                let file = arguments.replacing.save_to.clone();
                let file = file.unwrap_or_else(|| saved.default_path());
                Self::new(cluster, saved, file, false)?
            }
            None => return Ok(None),
        };
        replacement.saved.sync_suspended |= arguments.replacing.sync_suspended;
        let saved = &replacement.saved;
        *scope = Scope::of_stateful_set(&replacement.api.namespace, saved.stateful_set.read());
        scope.keep_template(&saved.template)?;
        arguments.to = Some(saved.size);
        arguments.force |= saved.force;
        arguments.skip_failed |= saved.skip_failed;
        if replacement.is_under_way {
            replacement.check_resumable(arguments.dry_run.is_on).await?;
        }
        Ok(Some(replacement))
    }

    /// Comes before any claim is raised: an edit may have added replicas that nobody has agreed to.
    async fn check_resumable(&mut self, dry_run: bool) -> Result<(), Error> {
        let (live, claims) = tokio::try_join!(self.api.get(), self.api.claims())?;
        let is_same_set = live
            .as_ref()
            .is_some_and(|it| it.uid() == self.saved.stateful_set.uid());
        let refused = |why| Error::Resume(self.file.display().to_string(), why);
        if !is_same_set
            && !checks::is_same_cluster(&self.saved, &claims, &self.api.cluster.server())
        {
            return Err(refused(format!(
                "it was saved from another cluster, at {}, or all of the set's claims are gone; choose the cluster with --context",
                self.saved.server
            )));
        }
        match checks::stage(&self.saved, live).map_err(refused)? {
            Stage::Edited if !dry_run => Err(self.abandon().await),
            _ => Ok(()),
        }
    }

    fn new(
        cluster: &'a Cluster,
        saved: Saved,
        file: PathBuf,
        is_under_way: bool,
    ) -> Result<Self, Error> {
        let set = &saved.stateful_set;
        Ok(Self {
            api: SetApi {
                cluster,
                namespace: set.namespace().into(),
                name: set.name().into(),
            },
            file: std::path::absolute(file)?,
            saved,
            is_under_way,
        })
    }

    pub(super) fn has_passed_claims(&self) -> bool {
        self.saved.deleted_at_revision.is_some()
    }

    pub(super) fn resume_command(&self) -> Option<String> {
        let file = self.file.to_string_lossy();
        let words = ["kubectl", "volgrow", "resize", "--resume", &file];
        let flags = self.api.cluster.flags.iter().map(String::as_str);
        let command = shlex::try_join(words.into_iter().chain(flags)).ok();
        command.filter(|_| self.is_under_way)
    }

    async fn stage(&self) -> Result<Result<Stage, String>, Error> {
        Ok(checks::stage(&self.saved, self.api.get().await?))
    }

    /// Makes every check, and changes nothing.
    pub(super) async fn plan(&self) -> Result<TemplatePlan, Error> {
        let Saved {
            template,
            size,
            stateful_set: old,
            ..
        } = &self.saved;
        let mut plan = TemplatePlan {
            namespace: old.namespace().into(),
            name: old.name().into(),
            template: template.clone(),
            from: old.size_of(template),
            to: *size,
            outcome: Outcome::Planned,
            steps: Vec::new(),
            failures: Vec::new(),
            warnings: Vec::new(),
        };
        match plan.from {
            Some(from) if from == *size => plan.outcome = Outcome::Unchanged,
            Some(from) if from > *size => plan.fail(format!(
                "The template has {from}, and is never made smaller."
            )),
            _ => {
                let stage = self.observed_stage().await?;
                plan.steps = stage.as_ref().map(|it| self.steps(it)).unwrap_or_default();
                let is_gone = stage == Ok(Stage::Gone);
                plan.warnings.extend(is_gone.then(|| {
                    "The set does not exist now, so nothing replaces a pod that fails.".into()
                }));
                plan.warnings.push(checks::follow_up(&self.saved));
                (self.refusals(stage).await?.iter()).for_each(|why| plan.fail(why));
            }
        }
        Ok(plan)
    }

    fn steps(&self, stage: &Stage) -> Vec<String> {
        let (is_standing, old) = (matches!(stage, Stage::Present(_)), &self.saved.stateful_set);
        let is_due = is_standing || matches!(stage, Stage::Deleting | Stage::Gone);
        let policy = old.deletes_claims().then(|| {
            let when = |event| old.text(&format!("/spec/{POLICY}/{event}"));
            format!(
                " and its own retention policy (whenDeleted: {}, whenScaled: {})",
                when("whenDeleted"),
                when("whenScaled")
            )
        });
        let policy = policy.unwrap_or_default();
        let steps = [
            (!self.is_under_way).then(|| format!("Save it to {}.", self.file.display())),
            (!self.has_passed_claims()).then(|| "Raise the claims' requests.".into()),
            (is_standing && old.deletes_claims()).then(|| {
                "Set its claims' retention policy to Retain, and wait until it owns no claim."
                    .into()
            }),
            is_standing.then(|| "Delete it, leaving its pods, claims and revisions.".into()),
            is_due.then(|| format!("Create it again, with {}{policy}.", self.saved.size)),
            Some("Remove the saved file.".into()),
        ];
        steps.into_iter().flatten().collect()
    }

    async fn refusals(&self, stage: Result<Stage, String>) -> Result<Vec<String>, Error> {
        Ok(match stage {
            Ok(Stage::Present(live)) => {
                let mut refusals = self.deletion_refusals(&live).await?;
                refusals.extend(checks::interrupted(&live).filter(|_| !self.is_under_way));
                refusals.extend(self.rehearse(&live).await?);
                refusals
            }
            Ok(Stage::Gone) => Vec::from_iter(self.creation_refusal().await?),
            Ok(Stage::Deleting | Stage::Replaced(_)) => Vec::new(),
            Ok(Stage::Edited) => vec!["It was edited or scaled meanwhile; start again.".into()],
            Err(why) => vec![why],
        })
    }

    async fn deletion_refusals(&self, live: &Manifest) -> Result<Vec<String>, Error> {
        Ok(
            match refusable("listing its pods", self.api.pods().await)? {
                Ok(pods) => checks::before_deletion(live, &pods, self.saved.sync_suspended),
                Err(why) => vec![why],
            },
        )
    }

    async fn creation_refusal(&self) -> Result<Option<String>, Error> {
        match checks::before_creation(&self.saved, &self.api.pods().await?) {
            Some(why) => Ok(Some(why)),
            None => self.rehearse_creation(&self.api.name).await,
        }
    }

    /// Dry runs of every write. The server knows the user's rights, the quotas and the webhooks.
    async fn rehearse(&self, live: &Manifest) -> Result<Vec<String>, Error> {
        let retain = self
            .api
            .patch(json!({"spec": {POLICY: retaining_policy()}}), true);
        let patched = match refusable("changing it", retain.await)? {
            Ok(admitted) => checks::retention_undone(live, &admitted),
            Err(why) => Some(why),
        };
        let deleted = refusable("deleting it", self.api.orphan(live, true).await)?;
        let mut released = Ok(());
        for claim in self.api.claims_owned_by(live.uid()).await? {
            match self.api.remove_owner(&claim, live.uid(), true).await {
                Err(error) if error.has_code(Error::CONFLICT) => {}
                outcome => released = released.and(refusable("changing a claim's owner", outcome)?),
            }
        }
        // Its own name is taken.
        let stem: String = self.api.name.chars().take(40).collect();
        let created = self.rehearse_creation(&format!("{stem}dry-run")).await?;
        Ok([patched, released.err(), deleted.err(), created]
            .into_iter()
            .flatten()
            .collect())
    }

    async fn rehearse_creation(&self, name: &str) -> Result<Option<String>, Error> {
        let answer = self.api.create(&self.successor(name), true).await;
        Ok(match refusable("creating the new set", answer)? {
            Ok(admitted) => checks::changed_by_admission(&self.saved, &admitted),
            Err(why) => Some(why),
        })
    }

    fn successor(&self, name: &str) -> Manifest {
        let Saved {
            template,
            size,
            stateful_set,
            ..
        } = &self.saved;
        stateful_set.successor(name, template, *size)
    }
}

async fn read_set(
    cluster: &Cluster,
    scope: &Scope,
    arguments: &super::Arguments,
) -> Result<Saved, Error> {
    let ([set], true) = (&scope.stateful_sets[..], scope.names.is_empty()) else {
        return Err(Error::NeedsOneStatefulSet);
    };
    let [template] = &set.templates[..] else {
        return Err(Error::WhichTemplate(set.name.clone(), set.template_names()));
    };
    let api = SetApi {
        cluster,
        namespace: cluster.namespace.clone(),
        name: set.name.clone(),
    };
    Ok(Saved {
        version: saved::VERSION,
        template: template.name.clone(),
        size: arguments.to.unwrap_or_default(),
        force: arguments.force,
        skip_failed: arguments.skip_failed,
        sync_suspended: arguments.replacing.sync_suspended,
        claim_uids: Vec::new(),
        server: cluster.server(),
        deleted_at_revision: None,
        stateful_set: (api.get().await?).ok_or_else(|| Error::Deleted(set.name.clone()))?,
    })
}

/// Turns the server's refusal into a failed check. Any other error stays one.
fn refusable<T>(action: &str, outcome: Result<T, Error>) -> Result<Result<T, String>, Error> {
    let Err(Error::Refused { message, .. }) = outcome else {
        return outcome.map(Ok);
    };
    let remedy = match message.contains("exceeded quota") {
        true => "Raise that quota by one StatefulSet.",
        false => "Get that right, or an exemption from that rule.",
    };
    let message = message.trim_end_matches('.');
    Ok(Err(format!(
        "The API server refuses {action}: {message}. {remedy}"
    )))
}
