//! Which claims a command is about.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{Api, ListParams};

use super::cluster::{AT_ONCE, list, timed};
use super::survey::Listed;
use super::{Cluster, Error};
use crate::claim::pod::is_object_name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Claim(String),
    StatefulSet(String),
}

impl Target {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("pvc", text));
        match kind.trim().to_ascii_lowercase().trim_end_matches(".apps") {
            "pvc" | "pvcs" | "persistentvolumeclaim" | "persistentvolumeclaims" => {
                object_name(name).map(Self::Claim)
            }
            "sts" | "statefulset" | "statefulsets" => object_name(name).map(Self::StatefulSet),
            _ => Err("write NAME, pvc/NAME or sts/NAME, and give the namespace with -n".into()),
        }
    }
}

/// No name has capitals, so they can only be a slip. A name goes into a URL, so it is checked.
pub(super) fn object_name(text: &str) -> Result<String, String> {
    let name = text.trim().to_ascii_lowercase();
    if is_object_name(&name) && !name.starts_with('.') {
        Ok(name)
    } else {
        Err("a name has 1 to 253 letters, digits, dots and hyphens".into())
    }
}

#[derive(Default, clap::Args)]
pub(super) struct Selection {
    /// NAME or pvc/NAME; or sts/NAME for all claims of a StatefulSet
    #[arg(id = "targets", value_name = "CLAIM", value_parser = Target::parse)]
    #[arg(conflicts_with_all = ["selector", "all_namespaces"])]
    pub targets: Vec<Target>,
    /// The claims with these labels, such as app=db
    #[arg(short = 'l', long, value_parser = selector)]
    pub selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

/// An unset shell variable must not select every claim.
fn selector(text: &str) -> Result<String, &'static str> {
    let given = Some(text.trim()).filter(|text| !text.is_empty());
    given
        .map(String::from)
        .ok_or("an empty selector would match every claim")
}

/// A selection whose StatefulSets have been looked up.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// `None` for all.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub names: BTreeSet<String>,
    pub stateful_sets: Vec<String>,
    /// What the StatefulSets' claims are called, up to the ordinal.
    prefixes: Vec<String>,
}

impl Selection {
    pub(super) async fn resolve(self, cluster: &Cluster) -> Result<Scope, Error> {
        let mut scope = Scope {
            namespace: (!self.all_namespaces).then(|| cluster.namespace.clone()),
            labels: self.selector,
            ..Scope::default()
        };
        for target in self.targets {
            match target {
                Target::Claim(name) => drop(scope.names.insert(name)),
                Target::StatefulSet(name) => {
                    let sets = cluster.api::<StatefulSet>(Some(&cluster.namespace));
                    let set = timed(sets.get_opt(&name)).await?;
                    let set = set.ok_or_else(|| scope.missing("the StatefulSet", &name))?;
                    let templates = set.spec.and_then(|spec| spec.volume_claim_templates);
                    let templates = templates
                        .into_iter()
                        .flatten()
                        .filter_map(|claim| claim.metadata.name);
                    scope
                        .prefixes
                        .extend(templates.map(|template| format!("{template}-{name}-")));
                    scope.stateful_sets.push(name);
                }
            }
        }
        Ok(scope)
    }
}

impl Scope {
    pub(super) fn api(&self, cluster: &Cluster) -> Api<PersistentVolumeClaim> {
        cluster.api(self.namespace.as_deref())
    }

    /// Whether a claim that has the labels is meant.
    pub(super) fn includes(&self, name: &str) -> bool {
        let is_ordinal = |text: &str| text.parse::<u32>().is_ok();
        (self.names.is_empty() && self.stateful_sets.is_empty())
            || self.names.contains(name)
            || (self.prefixes.iter())
                .any(|prefix| name.strip_prefix(prefix).is_some_and(is_ordinal))
    }

    /// The claims, in kubectl's order. One that was named and does not exist is an error.
    pub(super) async fn claims(&self, cluster: &Cluster) -> Result<Vec<Listed>, Error> {
        let api = &self.api(cluster);
        let claims: Vec<Listed> = if self.names.is_empty() || !self.stateful_sets.is_empty() {
            let params = ListParams {
                label_selector: self.labels.clone(),
                ..Default::default()
            };
            let wanted = |pvc| Some(Listed::read(pvc)).filter(|it| self.includes(&it.claim.name));
            match (list(api.clone(), params, wanted).await, &self.labels) {
                (Err(error), Some(labels)) if error.has_code(Error::BAD_REQUEST) => {
                    return Err(Error::Selector(labels.clone(), error.to_string()));
                }
                (listed, _) => listed?,
            }
        } else {
            let gets = stream::iter(&self.names).map(|name| timed(api.get_opt(name)));
            let found: Vec<_> = gets.buffered(AT_ONCE).try_collect().await?;
            found.into_iter().flatten().map(Listed::read).collect()
        };
        let exists = |name: &String| claims.iter().any(|listed| listed.claim.name == *name);
        match self.names.iter().find(|name| !exists(name)) {
            Some(name) => Err(self.missing("the claim", name)),
            None => Ok(claims),
        }
    }

    /// The claims, for a command that has nothing to do without any.
    pub(super) async fn some_claims(&self, cluster: &Cluster) -> Result<Vec<Listed>, Error> {
        let claims = Some(self.claims(cluster).await?).filter(|claims| !claims.is_empty());
        claims.ok_or_else(|| Error::NothingSelected(self.place()))
    }

    /// What to call a claim in the output.
    pub(super) fn label(&self, namespace: &str, name: &str) -> String {
        match self.namespace {
            Some(_) => name.into(),
            None => format!("{namespace}/{name}"),
        }
    }

    pub(super) fn place(&self) -> String {
        let named = self
            .namespace
            .as_ref()
            .map(|name| format!("the namespace {name}"));
        named.unwrap_or_else(|| "any namespace".into())
    }

    fn missing(&self, kind: &'static str, name: &str) -> Error {
        Error::Missing {
            kind,
            name: name.into(),
            namespace: self.namespace.clone().unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_spelt_as_for_kubectl() {
        for text in [
            "data",
            "pvc/data",
            " PVC/Data ",
            "persistentvolumeclaims/data",
        ] {
            assert_eq!(Target::parse(text), Ok(Target::Claim("data".into())));
        }
        for text in ["sts/db", "StatefulSet/db", "statefulsets.apps/db"] {
            assert_eq!(Target::parse(text), Ok(Target::StatefulSet("db".into())));
        }
        for text in ["", "pvc/", "prod/data", "pvc/a/b", "..", "a?watch=1"] {
            assert!(Target::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_stateful_set_does_not_take_its_namesakes_claims() {
        let scope = Scope {
            stateful_sets: vec!["db".into()],
            prefixes: vec!["data-db-".into()],
            ..Scope::default()
        };
        let names = [
            "data-db-0",
            "data-db-12",
            "data-db-1-0",
            "data-db-old-0",
            "data-db-",
        ];
        assert_eq!(
            names.map(|name| scope.includes(name)),
            [true, true, false, false, false]
        );
    }
}
