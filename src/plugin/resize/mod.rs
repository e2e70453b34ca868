//! `kubectl volgrow resize`

mod plan;
mod quota;

use std::collections::BTreeSet;
use std::io::{self, Write};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;
use serde_json::json;

use super::cluster::{CONCURRENCY, Cluster, DryRun, if_allowed, list, patch, timed};
use super::error::Error;
use super::exit::Exit;
use super::output::{
    self, BAD, Format, GOOD, ListOutput, Printer, WARNING, paint, paragraph, percent, print_stderr,
};
use super::record::Items;
use super::selection::{Scope, Selection};
use super::snapshot::PvcSummary;
use super::wait::{Timeout, until_measured};
use crate::claim::Pvc;
use crate::claim::pod::ClaimKey;
use crate::model::{Amount, Bytes, SizeError};
use plan::{Change, Item, Outcome};

/// The agent's reports change a claim too, so a write may have to be repeated.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("claims").args(Selection::ARGUMENTS).multiple(true).required(true))]
#[command(group = clap::ArgGroup::new("change").args(["to", "by"]).required(true))]
#[command(
    override_usage = "kubectl volgrow resize CLAIM... (--to SIZE | --by AMOUNT) [OPTIONS]
       kubectl volgrow resize (-l SELECTOR | --node NAME | --class NAME) [-A] (--to SIZE | --by AMOUNT) [OPTIONS]"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// The new size, such as 20Gi
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = new_size)]
    to: Option<Bytes>,
    /// What to add, such as 20% or 5Gi
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    by: Option<Amount>,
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
    /// Show each claim's progress until its space has been measured
    #[arg(short, long)]
    wait: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    output: ListOutput,
}

pub(super) async fn run(
    arguments: Arguments,
    cluster: &Cluster,
    printer: &mut Printer,
) -> Result<Exit, Error> {
    let format = arguments.output.format;
    let change = arguments
        .by
        .map_or(Change::To(arguments.to.unwrap_or_default()), Change::By);
    let scope = &arguments.selection.resolve(cluster).await?;
    let mut items = check(cluster, scope, change, arguments.force).await?;

    // With JSON, YAML or names, standard output is the result and nothing else.
    let mut print = |text: &str| match format.is_text() {
        true => printer.print(text),
        false => Ok(writeln!(anstream::stderr(), "{text}")?),
    };
    print(&describe(scope, &items)?)?;
    let count = |outcome| items.iter().filter(|item| item.outcome == outcome).count();
    let (failed, planned) = (count(Outcome::Failed), count(Outcome::Planned));
    let mut exit = Exit::Done;
    if failed == items.len() {
        print_stderr("error", "nothing was changed");
        exit = Exit::Blocked;
    } else if failed > 0 && !arguments.skip_failed {
        print_stderr(
            "error",
            "nothing was changed; --skip-failed resizes the claims that passed",
        );
        exit = Exit::Blocked;
    } else if arguments.dry_run.is_on {
        print_stderr("note", "this was a dry run; nothing was changed");
    } else {
        if planned > 0 && !arguments.yes {
            confirm(planned)?;
        }
        exit = apply(cluster, scope, &mut items, &mut print).await?;
        if arguments.wait && exit == Exit::Done {
            let awaited = awaited(scope, &items);
            let is_awaited = |key: &ClaimKey| awaited.contains(key);
            let waited =
                until_measured(cluster, scope, is_awaited, arguments.timeout, &mut print).await;
            // The requests remain however the wait ends, so the result is still printed.
            exit = waited.unwrap_or_else(|error| {
                print_stderr("error", &error.to_string());
                Exit::Failed
            });
        }
    }
    match format {
        Format::Text | Format::Wide => {}
        Format::Json | Format::Yaml => printer.data(format, &Items { items })?,
        Format::Name => {
            let would_change = arguments.dry_run.is_on && exit == Exit::Done;
            let listed = if would_change {
                Outcome::Planned
            } else {
                Outcome::Requested
            };
            let mut changed = items.iter().filter(|item| item.outcome == listed);
            changed.try_for_each(|item| printer.name(&item.name))?;
        }
    }
    Ok(exit)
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

/// To lvextend, `+5G` is a step.
fn new_size(text: &str) -> Result<Bytes, String> {
    if text.trim().starts_with('+') {
        return Err("--to takes the new size; to add to the present one, use --by".into());
    }
    text.parse().map_err(|error: SizeError| error.to_string())
}

async fn check(
    cluster: &Cluster,
    scope: &Scope,
    change: Change,
    force: bool,
) -> Result<Vec<Item>, Error> {
    let snapshot = scope.nonempty_snapshot(cluster).await?;
    snapshot.note_forbidden_kinds();
    let items = snapshot
        .pvcs
        .iter()
        .map(|pvc| Item::plan(pvc, change, force));
    // The server knows the user's rights, the LimitRanges and the webhooks.
    let tried = stream::iter(items).map(|mut item| async move {
        if item.outcome == Outcome::Planned {
            match request(cluster, &item, true).await {
                Err(refusal @ Error::Refused { .. }) => {
                    item.fail(format!("The API server refuses it: {refusal}"))
                }
                other => other?,
            }
        }
        Ok::<_, Error>(item)
    });
    let mut items: Vec<_> = tried.buffered(CONCURRENCY).try_collect().await?;
    let quotas = list(
        cluster.api(scope.namespace.as_deref()),
        ListParams::default(),
        Some,
    )
    .await;
    match if_allowed(quotas)? {
        Some(quotas) => quota::check(&quotas, &mut items),
        None if items.len() > 1 => print_stderr(
            "note",
            "you may not read ResourceQuotas, so the claims were checked one by one",
        ),
        None => {}
    }
    Ok(items)
}

fn describe(scope: &Scope, items: &[Item]) -> Result<String, Error> {
    let header = ["CLAIM", "FROM", "TO", "CHECK", "USED"]
        .map(String::from)
        .to_vec();
    let rows = items.iter().map(|item| {
        let check = match item.outcome {
            Outcome::Failed => paint(BAD, "failed"),
            Outcome::Unchanged => "nothing more to request".into(),
            _ if item.warnings.is_empty() => paint(GOOD, "ok"),
            _ => paint(WARNING, "ok, with a warning"),
        };
        vec![
            scope.label(&item.namespace, &item.name),
            item.from.to_string(),
            item.to.to_string(),
            check,
            match item.used_percent_after {
                Some(after) => format!("{} → {after}%", percent(item.used_percent)),
                None => percent(item.used_percent),
            },
        ]
    });
    let mut table = output::columns([header].into_iter().chain(rows))?.into_iter();
    let mut lines = Vec::from_iter(table.next());
    for (row, item) in table.zip(items) {
        lines.push(row);
        lines.extend(
            item.failures
                .iter()
                .map(|text| paragraph("  failed: ", text)),
        );
        lines.extend(
            item.warnings
                .iter()
                .map(|text| paragraph("  warning: ", text)),
        );
    }
    lines.extend(scope.stateful_sets.iter().map(|set| {
        let note = format!("The template of the StatefulSet {set} keeps its old size, so a new replica starts with that.");
        paragraph("", &note)
    }));
    Ok(lines.join("\n"))
}

fn confirm(count: usize) -> Result<(), Error> {
    let claims = if count == 1 {
        "this claim".into()
    } else {
        format!("{count} claims")
    };
    write!(
        io::stderr(),
        "Resize {claims}? Growth cannot be undone. [y/N] "
    )?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        writeln!(io::stderr())?;
    }
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::Declined),
    }
}

async fn apply(
    cluster: &Cluster,
    scope: &Scope,
    items: &mut [Item],
    print: &mut impl FnMut(&str) -> Result<(), Error>,
) -> Result<Exit, Error> {
    for item in items
        .iter_mut()
        .filter(|item| item.outcome == Outcome::Planned)
    {
        let label = scope.label(&item.namespace, &item.name);
        if let Err(error) = request(cluster, item, false).await {
            print_stderr(
                "error",
                &format!("stopped at {label}, and left the claims after it unchanged: {error}"),
            );
            item.fail(error.to_string());
            return Ok(Exit::Failed);
        }
        item.outcome = Outcome::Requested;
        print(&format!("{label}: requested {}", item.to))?;
    }
    Ok(Exit::Done)
}

/// Raises the request, provided that it is still the one that the plan started from.
async fn request(cluster: &Cluster, item: &Item, dry_run: bool) -> Result<(), Error> {
    let api = cluster.api::<Pvc>(Some(&item.namespace));
    for _ in 0..ATTEMPTS {
        let PvcSummary { claim, .. } = PvcSummary::read(timed(api.get(&item.name)).await?.read()?);
        if (&claim.uid, claim.request) != (&item.uid, item.request) {
            break;
        }
        let change = json!({
            "metadata": {"resourceVersion": claim.resource_version},
            "spec": {"resources": {"requests": {"storage": item.to.to_quantity()}}},
        });
        match patch(&api, &item.name, change, dry_run).await {
            Err(error) if error.has_code(Error::CONFLICT) => {}
            outcome => return outcome,
        }
    }
    Err(Error::Changed(item.name.clone()))
}
