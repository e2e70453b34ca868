//! Shell completion. kubectl's own completion runs `kubectl_complete-volgrow` with the words typed
//! so far, and a link of that name to this program answers it.

use std::path::Path;
use std::time::Duration;

use clap::{Arg, Command, ValueHint};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim};
use kube::api::ListParams;
use kube::config::Kubeconfig;

use crate::kubernetes::MetadataOnly;
use crate::model::printable;
use crate::plugin::cluster::{Cluster, Connection, list};
use crate::plugin::error::Error;
use crate::plugin::exit::Exit;
use crate::plugin::name::object_name;
use crate::plugin::output::Printer;

const TIMEOUT: Duration = Duration::from_secs(3);
/// The last line tells the shell whether to offer files.
const NO_FILES: &str = ":4";
const FILES: &str = ":0";

/// The words to complete, if that is what the program was run for. The last may be empty.
pub(crate) fn request() -> Option<Vec<String>> {
    let mut words = std::env::args_os();
    let program = words.next()?;
    (Path::new(&program).file_stem()? == "kubectl_complete-volgrow")
        .then(|| words.map(|word| word.to_string_lossy().into()).collect())
}

pub(crate) async fn run(
    mut cli: Command,
    words: &[String],
    printer: &mut Printer,
) -> Result<Exit, Error> {
    let (typed, before) = words
        .split_last()
        .map_or(("", &[][..]), |(last, before)| (last, before));
    cli.build();
    let command = before.iter().find_map(|word| cli.find_subcommand(word));
    let awaited = before.last().and_then(|last| {
        command.unwrap_or(&cli).get_arguments().find(|flag| {
            flag.get_action().takes_values()
                && !flag.is_require_equals_set()
                && spellings(flag).contains(last)
        })
    });
    if awaited.is_some_and(|flag| flag.get_value_hint() == ValueHint::AnyPath) {
        return printer.print(FILES).map(|()| Exit::Done);
    }
    // A shell has no use for an error.
    let found = candidates(&cli, command, awaited, connection(before), typed);
    let found = tokio::time::timeout(TIMEOUT, found).await;
    let found = found.ok().flatten().unwrap_or_default();
    for candidate in found
        .iter()
        .filter(|candidate| candidate.starts_with(typed))
    {
        printer.print(&printable(candidate))?;
    }
    printer.print(NO_FILES).map(|()| Exit::Done)
}

/// `awaited` is the flag whose value is being typed.
async fn candidates(
    cli: &Command,
    command: Option<&Command>,
    awaited: Option<&Arg>,
    connection: Connection,
    typed: &str,
) -> Option<Vec<String>> {
    let connect = async || Cluster::connect(&connection).await.ok();
    let everything = ListParams::default;

    Some(match (awaited, command) {
        (Some(flag), _) if flag.get_id() == "namespace" => {
            let name = |object: MetadataOnly<Namespace>| Some(object.metadata.name);
            list(connect().await?.all(), everything(), name)
                .await
                .ok()?
        }
        (Some(flag), _) if flag.get_id() == "context" => (connection.kubeconfig.as_ref())
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
            .ok()?
            .contexts
            .into_iter()
            .map(|context| context.name)
            .collect(),
        (Some(flag), _) => flag
            .get_possible_values()
            .iter()
            .map(|value| value.get_name().into())
            .collect(),
        _ if typed.starts_with('-') => (command.unwrap_or(cli).get_arguments())
            .filter_map(|flag| Some(format!("--{}", flag.get_long()?)))
            .collect(),
        (None, None) => cli
            .get_subcommands()
            .map(|command| command.get_name().into())
            .collect(),
        (None, Some(command)) => {
            command.get_positionals().next()?;
            let cluster = connect().await?;
            let namespace = Some(&*cluster.namespace);
            if typed.starts_with("sts/") {
                let name =
                    |set: MetadataOnly<StatefulSet>| Some(format!("sts/{}", set.metadata.name));
                list(cluster.api(namespace), everything(), name)
                    .await
                    .ok()?
            } else {
                let prefix = if typed.starts_with("pvc/") {
                    "pvc/"
                } else {
                    ""
                };
                let name = |claim: MetadataOnly<PersistentVolumeClaim>| {
                    Some(format!("{prefix}{}", claim.metadata.name))
                };
                list(cluster.api(namespace), everything(), name)
                    .await
                    .ok()?
            }
        }
    })
}

fn spellings(flag: &Arg) -> Vec<String> {
    let (long, short) = (
        flag.get_long().map(|name| format!("--{name}")),
        flag.get_short().map(|letter| format!("-{letter}")),
    );
    long.into_iter().chain(short).collect()
}

/// The line is unfinished, so the usual parser would refuse it.
fn connection(before: &[String]) -> Connection {
    let words: Vec<_> = before.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let value = |flags: &[&str]| {
        words
            .iter()
            .skip_while(|word| !flags.contains(word))
            .nth(1)
            .copied()
    };
    Connection {
        namespace: value(&["-n", "--namespace"]).and_then(|name| object_name(name).ok()),
        context: value(&["--context"]).map(String::from),
        kubeconfig: value(&["--kubeconfig"]).map(Into::into),
        user: value(&["--as"]).map(String::from),
        groups: Vec::from_iter(value(&["--as-group"]).map(String::from)),
        request_timeout: None,
    }
}
