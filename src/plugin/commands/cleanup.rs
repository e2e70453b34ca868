//! `kubectl volgrow cleanup`

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::Resource;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::claim::annotation::{AUTO_LAST_REQUEST, NUDGE, REPORT_KEYS};
use crate::kubernetes::{MetadataOnly, Partial};
use crate::plugin::cluster::{Cluster, DryRun, agents, if_allowed, list, patch};
use crate::plugin::error::Error;
use crate::plugin::exit::Exit;
use crate::plugin::output::{Printer, print_stderr};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Clean every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    dry_run: DryRun,
}

pub(crate) async fn run(
    arguments: Arguments,
    cluster: &Cluster,
    printer: &mut Printer,
) -> Result<Exit, Error> {
    let agents = if_allowed(agents::find(cluster).await)?.unwrap_or_default();
    if !arguments.dry_run.is_on && agents.iter().any(|agent| agent.ready) {
        return Err(Error::StillInstalled);
    }
    let mut cleaner = Cleaner {
        cluster,
        printer,
        namespace: (!arguments.all_namespaces).then_some(&cluster.namespace),
        dry_run: arguments.dry_run.is_on,
        found: false,
        exit: Exit::Done,
    };
    let on_claims = [&REPORT_KEYS[..], &[AUTO_LAST_REQUEST]].concat();
    cleaner
        .remove::<PersistentVolumeClaim>("pvc", &on_claims)
        .await?;
    cleaner.remove::<Pod>("pod", &[NUDGE]).await?;
    match (cleaner.namespace, cleaner.found) {
        (Some(name), _) => print_stderr(
            "note",
            &format!("only the namespace {name} was searched; -A searches all"),
        ),
        (None, false) => print_stderr("note", "there was nothing to clean"),
        (None, true) => {}
    }
    Ok(cleaner.exit)
}

struct Cleaner<'a> {
    cluster: &'a Cluster,
    printer: &'a mut Printer,
    namespace: Option<&'a String>,
    dry_run: bool,
    found: bool,
    exit: Exit,
}

impl Cleaner<'_> {
    /// Removes these annotations from every object of a kind. One refusal does not stop the rest.
    async fn remove<K>(&mut self, kind: &str, keys: &[&str]) -> Result<(), Error>
    where
        K: Resource<Scope = NamespaceResourceScope>,
        MetadataOnly<K>: Partial<Kind = K>,
    {
        let marked = |MetadataOnly::<K> { metadata, .. }| {
            let is_marked = keys
                .iter()
                .any(|&key| metadata.annotations.contains_key(key));
            is_marked.then_some((metadata.namespace, metadata.name))
        };
        let api = self.cluster.api(self.namespace.map(String::as_str));
        let nulls: Value = keys.iter().map(|&key| (key, Value::Null)).collect();
        let change = json!({"metadata": {"annotations": nulls}});
        for (namespace, name) in list(api, ListParams::default(), marked).await? {
            self.found = true;
            let api = self.cluster.api::<MetadataOnly<K>>(Some(&namespace));
            let suffix = if self.dry_run { " (dry run)" } else { "" };
            match patch(&api, &name, change.clone(), self.dry_run).await {
                Ok(()) => self
                    .printer
                    .print(&format!("{kind}/{name} in {namespace} cleaned{suffix}"))?,
                Err(error) if error.has_code(Error::NOT_FOUND) => {}
                Err(refusal @ Error::Refused { .. }) => {
                    print_stderr("error", &format!("{kind}/{name} in {namespace}: {refusal}"));
                    self.exit = Exit::Failed;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
