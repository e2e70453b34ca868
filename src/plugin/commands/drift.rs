//! `kubectl volgrow drift`

use std::collections::BTreeMap;

use kube::api::ListParams;

use crate::claim::{StatefulSet, StatefulSetObject};
use crate::model::columns;
use crate::plugin::cluster::protection::Protection;
use crate::plugin::cluster::selection::{Scope, Selection};
use crate::plugin::cluster::{Cluster, if_allowed, list};
use crate::plugin::error::Error;
use crate::plugin::exit::Exit;
use crate::plugin::output::{Format, ListOutput, Printer, print_stderr};
use crate::plugin::view::drift::Drift;
use crate::plugin::view::record::Items;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: ListOutput,
}

pub(crate) async fn run(
    arguments: Arguments,
    cluster: &Cluster,
    printer: &mut Printer,
) -> Result<Exit, Error> {
    let scope = arguments.selection.resolve(cluster).await?;
    let items = find(cluster, &scope).await?;
    match arguments.output.format {
        Format::Name => items.iter().try_for_each(|it| printer.name(&it.name))?,
        format @ (Format::Json | Format::Yaml) => printer.data(format, &Items { items })?,
        _ if items.is_empty() => print_stderr(
            "note",
            &format!(
                "no claim is larger than what declares it in {}",
                scope.place()
            ),
        ),
        _ => printer.print(&table(&scope, &items))?,
    }
    Ok(Exit::Done)
}

pub(super) async fn find(cluster: &Cluster, scope: &Scope) -> Result<Vec<Drift>, Error> {
    let read = |it: StatefulSetObject| Some((it.metadata.namespace.clone(), StatefulSet::read(it)));
    let (snapshot, sets, protection) = tokio::try_join!(
        scope.snapshot(cluster),
        async {
            if_allowed(
                list(
                    cluster.api(scope.namespace.as_deref()),
                    ListParams::default(),
                    read,
                )
                .await,
            )
        },
        async { if_allowed(Protection::find(cluster).await) },
    )?;
    if sets.is_none() {
        print_stderr(
            "note",
            "you may not read StatefulSets, so their templates are left out",
        );
    }
    let may_have_policy = protection.is_none_or(|it| it.is_in_force());
    // By namespace, and by the name that a template's claims have before their ordinal.
    let stems = sets.iter().flatten().flat_map(|(namespace, set)| {
        (set.templates.iter()).map(move |it| {
            (
                (namespace.as_str(), format!("{}-{}", it.name, set.name)),
                set,
            )
        })
    });
    let stems = BTreeMap::from_iter(stems);
    let drifts = snapshot.pvcs.iter().filter_map(|pvc| {
        let claim = &pvc.summary.claim;
        let set = (claim.name.rsplit_once('-'))
            .and_then(|(stem, _)| stems.get(&(&*claim.namespace, stem.into())));
        Drift::of(&pvc.summary, set.copied(), may_have_policy)
    });
    Ok(drifts.collect())
}

fn table(scope: &Scope, items: &[Drift]) -> String {
    let header = ["CLAIM", "DECLARED", "COMMIT", "DECLARED-BY", "FIELD"]
        .map(String::from)
        .to_vec();
    let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".into());
    let rows = items.iter().map(|it| {
        let (declared, commit) = (it.declared.to_quantity(), it.size_to_commit.to_quantity());
        vec![
            scope.label(&it.namespace, &it.name),
            declared,
            commit,
            or_dash(&it.declared_by),
            or_dash(&it.field),
        ]
    });
    columns([header].into_iter().chain(rows)).join("\n")
}
