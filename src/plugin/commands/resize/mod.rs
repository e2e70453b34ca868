//! `kubectl volgrow resize`

mod claims;
mod handover;
mod plan;
mod quota;
mod template;

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;

use super::wait::{Goal, Timeout, until_measured};
use crate::claim::StatefulSet;
use crate::claim::pod::ClaimKey;
use crate::model::{Amount, Bytes};
use crate::plugin::cluster::selection::{Scope, Selection};
use crate::plugin::cluster::{Cluster, DryRun};
use crate::plugin::error::Error;
use crate::plugin::exit::Exit;
use crate::plugin::name::object_name;
use crate::plugin::output::{Format, ListOutput, Printer, paragraph, print_aside, print_stderr};
use plan::{Change, Item, Outcome, Waived};
use template::{Replacement, TemplatePlan};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("claims").args(Selection::ARGUMENTS).arg("resume").multiple(true).required(true))]
#[command(group = clap::ArgGroup::new("change").args(["to", "by", "resume"]).required(true))]
#[command(
    override_usage = "kubectl volgrow resize CLAIM... (--to SIZE | --by AMOUNT) [OPTIONS]
       kubectl volgrow resize (-l SELECTOR | --node NAME | --class NAME) [-A] (--to SIZE | --by AMOUNT) [OPTIONS]
       kubectl volgrow resize sts/NAME --to SIZE --update-template [OPTIONS]
       kubectl volgrow resize --resume FILE"
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// The new size, such as 20Gi
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    to: Option<Bytes>,
    /// What to add, such as 20% or 5Gi
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    by: Option<Amount>,
    /// Of a StatefulSet, only the claims of this claim template
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    template: Option<String>,
    #[command(flatten)]
    replacing: template::Arguments,
    #[command(flatten)]
    dry_run: DryRun,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Resize the claims that pass the checks, even if others fail
    #[arg(long)]
    skip_failed: bool,
    /// Also resize claims whose size an operator sets
    #[arg(long)]
    force: bool,
    /// Also resize claims that Flux, Argo CD or Terraform could then delete
    #[arg(long)]
    allow_drift: bool,
    /// Allow ten times the size or more, where that adds 100Gi or more
    #[arg(long)]
    allow_large_step: bool,
    /// Show each claim's progress until its space has been measured
    #[arg(short, long)]
    wait: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    output: ListOutput,
}

/// What the command is going to change. It is also the JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    items: Vec<Item>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stateful_set: Option<TemplatePlan>,
}

pub(crate) async fn run(
    mut arguments: Arguments,
    cluster: &Cluster,
    printer: &mut Printer,
) -> Result<Exit, Error> {
    let format = arguments.output.format;
    let mut scope = std::mem::take(&mut arguments.selection)
        .resolve(cluster)
        .await
        .map_err(|error| arguments.replacing.explain_missing(error))?;
    if let Some(name) = &arguments.template {
        scope.keep_template(name)?;
    }
    // One size is rarely meant for both a set's data and its logs.
    if let Some(set) = scope
        .stateful_sets
        .iter()
        .find(|set| set.templates.len() > 1)
        && arguments.to.is_some()
    {
        return Err(Error::WhichTemplate(set.name.clone(), set.template_names()));
    }
    let mut replacement = Replacement::prepare(cluster, &mut scope, &mut arguments).await?;
    let mut plan = make_plan(cluster, &scope, &arguments, replacement.as_ref()).await?;

    // With JSON, YAML or names, standard output is the result and nothing else.
    let mut print = |text: &str| match format.is_text() {
        true => printer.print(text),
        false => {
            print_aside(text);
            Ok(())
        }
    };
    print(&describe(&scope, &plan))?;
    let is_resumed = arguments.replacing.resume.is_some();
    let mut exit = Exit::Done;
    if let Some(why) = plan.refusal(arguments.skip_failed) {
        print_stderr("error", why);
        exit = Exit::Blocked;
    } else if arguments.dry_run.is_on {
        print_stderr("note", "this was a dry run; nothing was changed");
    } else {
        if let Some(question) = plan.question().filter(|_| !arguments.yes && !is_resumed) {
            confirm(&question)?;
        }
        exit = apply(cluster, &scope, &mut plan, replacement.as_mut(), &mut print).await?;
        if arguments.wait && exit == Exit::Done && !plan.items.is_empty() {
            let goal = Goal::Requested(awaited(&scope, &plan.items));
            let waited = until_measured(cluster, &scope, goal, arguments.timeout, &mut print).await;
            // The requests remain however the wait ends, so the result is still printed.
            exit = waited.unwrap_or_else(|error| failed(&error));
        }
        handover::release_fields(cluster, &scope, &plan.items).await;
    }
    if let Some(command) = replacement.and_then(|it| it.resume_command()) {
        print_stderr("note", &format!("to finish, run: {command}"));
    }
    match format {
        Format::Text | Format::Wide => {}
        Format::Json | Format::Yaml => printer.data(format, &plan)?,
        Format::Name => {
            let would_change = arguments.dry_run.is_on && exit == Exit::Done;
            let listed = if would_change {
                Outcome::Planned
            } else {
                Outcome::Requested
            };
            let mut changed = plan.items.iter().filter(|item| item.outcome == listed);
            changed.try_for_each(|item| printer.name(&item.name))?;
        }
    }
    Ok(exit)
}

async fn make_plan(
    cluster: &Cluster,
    scope: &Scope,
    arguments: &Arguments,
    replacement: Option<&Replacement<'_>>,
) -> Result<Plan, Error> {
    let to = arguments.to.unwrap_or_default();
    let (snapshot, change) = match replacement {
        Some(_) => (scope.snapshot(cluster).await?, Change::AtLeast(to)),
        None => (
            scope.nonempty_snapshot(cluster).await?,
            arguments.by.map_or(Change::To(to), Change::By),
        ),
    };
    snapshot.note_forbidden_kinds();
    // Once the set may be gone, no claim may stand in the way of creating it.
    let change = match replacement.is_some_and(Replacement::has_passed_claims) {
        true => Change::AtLeast(Bytes::ZERO),
        false => change,
    };
    let items = snapshot.pvcs.iter();
    let waived = Waived {
        owner: arguments.force,
        drift: arguments.allow_drift,
        large_step: arguments.allow_large_step,
    };
    let items = items.map(|pvc| Item::plan(pvc, change, waived));
    Ok(Plan {
        items: claims::check(cluster, scope, items.collect()).await?,
        stateful_set: match replacement {
            Some(replacement) => Some(replacement.plan().await?),
            None => None,
        },
    })
}

impl Plan {
    fn count(&self, outcome: Outcome) -> usize {
        let items = self.items.iter();
        items.filter(|item| item.outcome == outcome).count()
    }

    fn refusal(&self, skip_failed: bool) -> Option<&'static str> {
        let failed = self.count(Outcome::Failed);
        let is_set_refused = (self.stateful_set.iter()).any(|it| it.outcome == Outcome::Failed);
        if is_set_refused || (failed > 0 && failed == self.items.len()) {
            Some("nothing was changed")
        } else {
            (failed > 0 && !skip_failed)
                .then_some("nothing was changed; --skip-failed resizes the claims that passed")
        }
    }

    /// `None` if there is nothing to change.
    fn question(&self) -> Option<String> {
        let claims = match self.count(Outcome::Planned) {
            0 => None,
            1 => Some("Resize this claim".into()),
            count => Some(format!("Resize {count} claims")),
        };
        let replaces = (self.stateful_set.iter()).any(|it| it.outcome == Outcome::Planned);
        match (claims, replaces) {
            (Some(claims), true) => Some(format!("{claims}, and replace the StatefulSet")),
            (None, true) => Some("Replace the StatefulSet".into()),
            (claims, false) => claims,
        }
    }
}

fn describe(scope: &Scope, plan: &Plan) -> String {
    let claims = claims::describe(scope, &plan.items);
    if let Some(set) = &plan.stateful_set {
        return format!("{claims}\n\n{}", set.describe());
    }
    let is_outgrown = |set: &&StatefulSet| {
        let exceeds = |item: &Item| {
            set.origin_of(&item.name)
                .is_some_and(|(it, _)| it.size < Some(item.to))
        };
        plan.items.iter().any(exceeds)
    };
    let notes = scope.stateful_sets.iter().filter(is_outgrown).map(|set| {
        let note = format!(
            "The template of the StatefulSet {} keeps its old size, so a new replica starts with that; \
             --update-template changes it.",
            set.name
        );
        paragraph("", &note)
    });
    [claims]
        .into_iter()
        .chain(notes)
        .collect::<Vec<_>>()
        .join("\n")
}

async fn apply(
    cluster: &Cluster,
    scope: &Scope,
    plan: &mut Plan,
    replacement: Option<&mut Replacement<'_>>,
    print: &mut impl FnMut(&str) -> Result<(), Error>,
) -> Result<Exit, Error> {
    let set = (plan.stateful_set.as_mut()).filter(|set| set.outcome == Outcome::Planned);
    let Some((set, replacement)) = set.zip(replacement) else {
        return claims::apply(cluster, scope, &mut plan.items, print).await;
    };
    replacement.start(&plan.items, print).await?;
    if claims::apply(cluster, scope, &mut plan.items, print).await? != Exit::Done {
        return Ok(Exit::Failed);
    }
    if let Err(error) = replacement.finish(print).await {
        set.fail(error.to_string());
        return Ok(failed(&error));
    }
    set.outcome = Outcome::Replaced;
    Ok(Exit::Done)
}

fn failed(error: &Error) -> Exit {
    print_stderr("error", &error.to_string());
    Exit::Failed
}

fn awaited(scope: &Scope, items: &[Item]) -> BTreeSet<ClaimKey> {
    let mut awaited = BTreeSet::new();
    for item in items.iter().filter(|item| item.outcome != Outcome::Failed) {
        if let Some(why) = item.unmeasurable {
            let label = scope.label(&item.namespace, &item.name);
            print_stderr("note", &format!("not waiting for {label}: {why}"));
        } else {
            awaited.insert((item.namespace.clone(), item.name.clone()));
        }
    }
    awaited
}

fn confirm(question: &str) -> Result<(), Error> {
    write!(io::stderr(), "{question}? Growth cannot be undone. [y/N] ")?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        writeln!(io::stderr())?;
    }
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::Declined),
    }
}
