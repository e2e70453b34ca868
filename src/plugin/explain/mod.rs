//! `kubectl volgrow explain`

mod chain;

use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;

use super::cluster::{if_allowed, list};
use super::objects::Event;
use super::record::Record;
use super::screen::{Output, age, paint, paragraph, style_of};
use super::selection::{Selection, Target};
use super::standing::{Stale, Standing};
use super::survey::{Subject, Survey};
use super::{Cluster, Error, Exit, Screen};
use crate::claim::{Cause, LastGrowth, LastRequest, Note};

const RECENT_EVENTS: usize = 5;
const PODS_SHOWN: usize = 3;
/// What kubelet says of a volume on the pod, and not on the claim.
const ON_PODS: [&str; 4] = [
    "FailedMount",
    "FailedMapVolume",
    "VolumeResizeFailed",
    "FileSystemResizeFailed",
];

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// NAME or pvc/NAME; or sts/NAME for each claim of a StatefulSet
    #[arg(value_name = "CLAIM", value_parser = Target::parse, required = true)]
    targets: Vec<Target>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation<'a> {
    #[serde(flatten)]
    record: Record<'a>,
    chain: Vec<chain::Link>,
    events: Vec<Happening>,
}

#[derive(Serialize)]
struct Happening {
    at: Timestamp,
    #[serde(flatten)]
    note: Note,
}

pub(super) async fn run(
    arguments: Arguments,
    cluster: &Cluster,
    screen: &mut Screen,
) -> Result<Exit, Error> {
    let selection = Selection {
        targets: arguments.targets,
        ..Selection::default()
    };
    let scope = selection.resolve(cluster).await?;
    let survey = Survey::of(cluster, scope.some_claims(cluster).await?).await?;
    survey.remark_on_hidden();
    let (format, mut pages) = (arguments.output.format, Vec::new());
    for subject in &survey.subjects {
        let events = if_allowed(recent_events(cluster, subject).await)?.unwrap_or_default();
        if format.is_for_people() {
            pages.push(page(subject, &events));
        } else {
            let (record, chain) = (subject.record(), chain::links(subject));
            screen.data(
                format,
                &Explanation {
                    record,
                    chain,
                    events,
                },
            )?;
        }
    }
    if !pages.is_empty() {
        screen.print(&pages.join("\n\n\n"))?;
    }
    Ok(Exit::Done)
}

async fn recent_events(cluster: &Cluster, subject: &Subject) -> Result<Vec<Happening>, Error> {
    let claim = &subject.listed.claim;
    let pods = subject
        .consumers
        .iter()
        .flatten()
        .take(PODS_SHOWN)
        .map(|consumer| &consumer.pod_uid);
    let mut events = Vec::new();
    for uid in pods.chain([&claim.uid]) {
        let params = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
        let relevant = |event: Event| {
            let at = event.last_seen()?;
            let reason = event
                .reason
                .filter(|reason| *uid == claim.uid || ON_PODS.contains(&&**reason))?;
            let note = Note::new(reason, event.message?);
            Some(Happening { at, note })
        };
        events.extend(list(cluster.api(Some(&claim.namespace)), params, relevant).await?);
    }
    events.sort_by_key(|event| event.at);
    Ok(events.split_off(events.len().saturating_sub(RECENT_EVENTS)))
}

fn page(subject: &Subject, events: &[Happening]) -> String {
    let (claim, standing) = (&subject.listed.claim, subject.standing());
    let place = subject
        .node
        .as_ref()
        .map(|node| format!(" on {node}"))
        .unwrap_or_default();
    let state = paint(style_of(standing.state), standing.state_name());
    let since = standing
        .since
        .map(|since| format!(" for {}", age(since)))
        .unwrap_or_default();
    let title = format!(
        "{}/{}{place}: {state}{since} ({})",
        claim.namespace, claim.name, standing.note.reason
    );

    let mut facts = facts(subject, &standing);
    facts.extend(
        events
            .iter()
            .enumerate()
            .map(|(index, Happening { at, note })| {
                let label = if index == 0 { "Events" } else { "" };
                (
                    label,
                    format!("{} ago, {}: {}", age(*at), note.reason, note.message),
                )
            }),
    );
    let field = |(label, text): &(&str, String)| paragraph(&format!("{label:<13}"), text);
    let sections = [
        title,
        chain::draw(&chain::links(subject)),
        facts.iter().map(field).collect::<Vec<_>>().join("\n"),
        field(&("Next step", next_step(&standing))),
    ];
    let sections = sections.into_iter().filter(|section| !section.is_empty());
    sections.collect::<Vec<_>>().join("\n\n")
}

fn facts(subject: &Subject, standing: &Standing) -> Vec<(&'static str, String)> {
    let report = subject.published().map(|published| &published.report);
    let pods: Vec<_> = subject
        .consumers
        .iter()
        .flatten()
        .map(|consumer| &*consumer.pod_name)
        .collect();
    let more = pods.len().checked_sub(PODS_SHOWN).filter(|&more| more > 0);
    let more = more
        .map(|more| format!(" and {more} more"))
        .unwrap_or_default();
    let growth =
        |LastGrowth {
             at,
             from,
             to,
             milliseconds,
         }| format!("{from} to {to} in {milliseconds} ms, {} ago", age(at));
    let request = |LastRequest { at, from, to, .. }| format!("{from} to {to}, {} ago", age(at));
    let single = [
        (
            "Stale",
            standing.stale.map(|cause| match cause {
                Stale::Unmeasured => "The sizes below the PV are the last that an agent measured.".into(),
                Stale::ControllerResizing => "The sizes below the PV are the last that an agent reported; the report is not updated while the controller resizes the volume.".into(),
            }),
        ),
        (
            "Used by",
            (!pods.is_empty()).then(|| pods.get(..PODS_SHOWN).unwrap_or(&pods).join(", ") + &more),
        ),
        (
            "Ceiling",
            report
                .and_then(|report| report.ceiling)
                .map(|size| format!("{size} online")),
        ),
        (
            "Last growth",
            report.and_then(|report| report.last_growth).map(growth),
        ),
        (
            "Auto-growth",
            report
                .and_then(|report| report.auto.as_ref())
                .map(|auto| format!("Up to {}. {}", auto.limit, auto.rule)),
        ),
        (
            "Last asked",
            LastRequest::read(&subject.listed.claim)
                .ok()
                .flatten()
                .map(request),
        ),
    ];
    let single = single
        .into_iter()
        .filter_map(|(label, text)| Some((label, text?)));
    let noted = |label| move |note: &Note| (label, format!("{}: {}", note.reason, note.message));
    let blockers = standing.blockers.iter().map(noted("Blocker"));
    single
        .chain(blockers)
        .chain(standing.warnings.iter().map(noted("Warning")))
        .collect()
}

fn next_step(standing: &Standing) -> String {
    if !standing.note.is(Cause::CoversCapacity) {
        standing.note.message.clone()
    } else if !standing.blockers.is_empty() {
        "The volume has its size, but cannot grow again until the blocker is removed.".into()
    } else if standing.is_problem() {
        "The volume has its size; see to the warning.".into()
    } else {
        "None: the volume has its size.".into()
    }
}
