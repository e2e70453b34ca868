//! `resize --update-template`: replaces a StatefulSet, since its claim templates cannot be edited.
//! docs/statefulsets.md gives the steps and their reasons.
//!
//! Each step follows from the saved file and the set as it is now, so that a first run and a
//! resumed one take the same path.

mod api;
mod checks;
mod dependents;
mod manifest;
mod plan;
mod saved;
mod steps;

use std::path::PathBuf;

use serde_json::json;

pub(super) use plan::TemplatePlan;

use super::plan::{Outcome, likely_slip};
use crate::plugin::cluster::Cluster;
use crate::plugin::cluster::selection::Scope;
use crate::plugin::error::Error;
use api::SetApi;
use checks::Stage;
use dependents::{Kind, reference_to};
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
        replacement.saved.refuses_large_step &= !arguments.allow_large_step;
        replacement.saved.sync_suspended |= arguments.replacing.sync_suspended;
        let saved = &replacement.saved;
        *scope = Scope::of_stateful_set(&replacement.api.namespace, saved.stateful_set.read());
        scope.keep_template(&saved.template)?;
        arguments.to = Some(saved.size);
        arguments.force |= saved.force;
        arguments.skip_failed |= saved.skip_failed;
        arguments.allow_drift |= saved.allow_drift;
        arguments.allow_large_step |= !saved.refuses_large_step;
        if replacement.is_under_way {
            replacement.check_resumable(arguments.dry_run.is_on).await?;
        }
        Ok(Some(replacement))
    }

    /// Comes before any claim is raised: an edit may have added replicas that nobody has agreed to.
    async fn check_resumable(&mut self, dry_run: bool) -> Result<(), Error> {
        let (live, claims) = tokio::try_join!(self.api.get(), self.api.objects(Kind::Claim))?;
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
                let slip = plan.from.and_then(|from| likely_slip(from, *size));
                slip.iter()
                    .filter(|_| self.saved.refuses_large_step)
                    .for_each(|why| plan.fail(why));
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
            Some("Wait until it owns all that the old one did, and remove the saved file.".into()),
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
        let refusals = async {
            let pods = self.api.objects(Kind::Pod).await?;
            let owned = self
                .api
                .owned_by(live.uid(), &[Kind::Pod, Kind::Revision])
                .await?;
            let mut refusals = checks::before_deletion(live, &pods, self.saved.sync_suspended);
            refusals.extend(
                self.api
                    .adopters()
                    .await?
                    .iter()
                    .filter_map(|it| it.threat_to(&owned)),
            );
            Ok(refusals)
        };
        let listed = refusable(
            "listing its pods, its revisions and other controllers",
            refusals.await,
        )?;
        Ok(listed.unwrap_or_else(|why| vec![why]))
    }

    async fn creation_refusal(&self) -> Result<Option<String>, Error> {
        match checks::before_creation(&self.saved, &self.api.objects(Kind::Pod).await?) {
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
        let released = refusable(
            "leaving what it owns without an owner",
            self.rehearse_release(live).await,
        )?;
        // Its own name is taken.
        let stem: String = self.api.name.chars().take(40).collect();
        let created = self.rehearse_creation(&format!("{stem}dry-run")).await?;
        Ok([
            patched,
            released.unwrap_or_else(Some),
            deleted.err(),
            created,
        ]
        .into_iter()
        .flatten()
        .collect())
    }

    /// The garbage collector makes these writes. If one is refused, the set stays half deleted.
    async fn rehearse_release(&self, live: &Manifest) -> Result<Option<String>, Error> {
        let kinds = [Kind::Claim, Kind::Pod, Kind::Revision];
        for owned in self.api.owned_by(live.uid(), &kinds).await? {
            let admitted = self
                .api
                .replace_owner(&owned, live.uid(), None, true)
                .await?;
            if reference_to(&admitted, live.uid()).is_some() {
                return Ok(Some(format!(
                    "Admission would put the owner of the {} {} back; exempt it from that webhook or policy.",
                    owned.0, admitted.name
                )));
            }
        }
        Ok(None)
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
        allow_drift: arguments.allow_drift,
        sync_suspended: arguments.replacing.sync_suspended,
        refuses_large_step: true,
        dependents: Vec::new(),
        claim_uids: Vec::new(),
        server: cluster.server(),
        deleted_at_revision: None,
        stateful_set: (api.get().await?).ok_or_else(|| Error::Deleted(set.name.clone()))?,
    })
}

/// Turns the server's refusal into a failed check. Any other error stays one.
fn refusable<T>(action: &str, outcome: Result<T, Error>) -> Result<Result<T, String>, Error> {
    let message = match outcome {
        // A webhook that is down refuses with the code of a passing error.
        Err(Error::Refused { code, message })
            if code < 500 && code != 429 || message.contains("webhook") =>
        {
            message
        }
        other => return other.map(Ok),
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

impl Arguments {
    /// A set that does not exist may be one that an earlier run deleted. Then the error names its file.
    pub(super) fn explain_missing(&self, error: Error) -> Error {
        let Error::Missing {
            name, namespace, ..
        } = &error
        else {
            return error;
        };
        let named = self
            .save_to
            .clone()
            .filter(|file| Saved::is_of(file, namespace, name));
        match named.or_else(|| Saved::left_behind(namespace, name)) {
            Some(file) => {
                let file = file.to_string_lossy();
                Error::Interrupted(
                    name.clone(),
                    shlex::try_quote(&file).unwrap_or_default().into(),
                )
            }
            None => error,
        }
    }
}
