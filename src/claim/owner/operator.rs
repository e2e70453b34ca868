//! The operators that set a claim's size from a resource of their own.

mod table;

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use self::table::{Item, KNOWN, Known};
use crate::claim::pod::is_object_name;
use crate::kubernetes::Metadata;
use crate::model::{Bytes, clip};

/// What an operator does with a claim that is larger than its resource says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tolerance {
    /// It carries on.
    Tolerates,
    /// The same, but the claim's usage says nothing about what it needs.
    ByHandOnly,
    /// It fails, fights back, or is unknown.
    Objects,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operator {
    known: Option<&'static Known>,
    kind: String,
    name: String,
    /// What tells the claim's element in the resource's list from the others.
    item: Value,
    /// Equal for the claims that hold copies of the same data.
    pub replica_group: Option<String>,
}

/// Pods and StatefulSets own claims too, but never touch their size.
pub(super) fn controller(claim: &Metadata) -> Option<&OwnerReference> {
    let is_custom = |it: &&OwnerReference| !matches!(&*it.api_version, "v1" | "apps/v1");
    (claim.owner_references.iter().filter(is_custom)).find(|it| it.controller == Some(true))
}

impl Operator {
    pub(crate) fn of(claim: &Metadata) -> Option<Self> {
        let (owner, label) = (controller(claim), |key: &str| claim.labels.get(key));
        // A volume of a JBOD has its id only in its name: data-ID-CLUSTER-POOL-N.
        let volume_id = || {
            claim
                .name
                .strip_prefix("data-")?
                .split('-')
                .next()?
                .parse::<u32>()
                .ok()
        };
        let item = |known: &Known| match known.item {
            Item::None => Some(Value::Null),
            Item::Named(key) => Some(label(key)?.as_str().into()),
            Item::VolumeId => Some(volume_id()?.into()),
        };
        let found = KNOWN.iter().find_map(|known| {
            let has = |&(key, value): &(&str, &str)| {
                label(key).is_some_and(|it| value.is_empty() || it == value)
            };
            let name = label(known.name_label).or(owner
                .filter(|it| known.kind.ends_with(&it.kind))
                .map(|it| &it.name));
            known
                .labels
                .iter()
                .all(has)
                .then_some((known, name?, item(known)?))
        });
        let Some((known, name, item)) = found else {
            let (kind, name) = (clip(&owner?.kind, 64), clip(&owner?.name, 253));
            return Some(Self {
                known: None,
                kind,
                name,
                item: Value::Null,
                replica_group: None,
            });
        };
        let group = known
            .replica_labels
            .iter()
            .map(|key| label(key).map_or("", String::as_str));
        Some(Self {
            known: Some(known),
            kind: known.kind.into(),
            name: clip(name, 253),
            item,
            replica_group: (!known.replica_labels.is_empty())
                .then(|| format!("{} {name} {}", known.kind, Vec::from_iter(group).join("/"))),
        })
    }

    pub(crate) fn tolerance(&self) -> Tolerance {
        self.known.map_or(Tolerance::Objects, |it| it.tolerance)
    }

    /// Where its resource has the size. `[]` stands for an element of a list.
    pub(crate) fn field(&self) -> Option<&'static str> {
        Some(self.known?.field).filter(|it| !it.is_empty())
    }

    /// The command that sets the size there.
    pub(crate) fn patch_command(&self, namespace: &str, size: Bytes) -> Option<String> {
        let (known, field) = (self.known?, self.field()?);
        // An owner reference can have any name. A label's value has no quote or space.
        let name = Some(&self.name).filter(|it| is_object_name(it))?;
        let (kubectl, object) = (
            format!("kubectl -n {namespace}"),
            format!("{} {name}", known.resource),
        );
        let pointer =
            |field: &str| format!("/{}", field.replace('.', "/").replace("[]", "/{{$i}}"));
        let step = |op, field: &str, value: Value| json!({"op": op, "path": pointer(field), "value": value});
        let switch = known.switch.map(|it| step("add", it, true.into()));
        let mut steps = Vec::from_iter(switch.into_iter().chain([step(
            "add",
            field,
            size.to_quantity().into(),
        )]));
        let patch = match field.split_once("[]") {
            None => format!("'{}'", Value::from(steps)),
            // A JSON patch goes by position, which only the resource can tell.
            Some((list, _)) => {
                let (key, wanted) = match &self.item {
                    Value::String(name) => ("name", name.clone()),
                    id => ("id", id.as_u64()?.to_string()),
                };
                steps.insert(
                    0,
                    step("test", &format!("{list}[].{key}"), self.item.clone()),
                );
                let template = [
                    &format!("{{{{range $i, $e := .{list}}}}}"),
                    &format!(r#"{{{{if eq (print $e.{key}) "{wanted}"}}}}"#),
                    &Value::from(steps).to_string(),
                    "{{end}}{{end}}",
                ];
                format!(
                    r#""$({kubectl} get {object} -o go-template='{}')""#,
                    template.concat()
                )
            }
        };
        Some(format!("{kubectl} patch {object} --type=json -p {patch}"))
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::Tolerance::{ByHandOnly, Objects, Tolerates};
    use super::*;

    /// Labels are `key=value`, with `k/` for `app.kubernetes.io/`.
    fn operator(name: &str, labels: &str, owner: Option<(&str, &str)>) -> Option<Operator> {
        let labels = labels.replace("k/", "app.kubernetes.io/");
        let labels: Value = labels
            .split(' ')
            .filter_map(|it| it.split_once('='))
            .collect();
        let owners = Vec::from_iter(owner.map(|(api, kind)| json!({"apiVersion": api, "kind": kind, "name": "db", "uid": "u", "controller": true})));
        Operator::of(
            &serde_json::from_value(
                json!({"name": name, "labels": labels, "ownerReferences": owners}),
            )
            .unwrap(),
        )
    }

    #[test]
    fn each_operator_is_known_by_its_labels_and_owner() {
        let crunchy = "postgres-operator.crunchydata.com";
        let crunchy =
            format!("{crunchy}/cluster=db {crunchy}/role=pgwal {crunchy}/instance-set=main");
        #[rustfmt::skip]
        let cases = [
            ("cnpg.io/cluster=db cnpg.io/pvcRole=PG_WAL", Some("Cluster"), "CloudNativePG Cluster", Tolerates, "walStorage.size"),
            ("cnpg.io/cluster=db", None, "CloudNativePG Cluster", Tolerates, "spec.storage.size"),
            ("managed-by=vm-operator k/name=vmsingle k/instance=db", Some("VMSingle"), "VMSingle", Tolerates, "requests.storage"),
            ("k/component=rabbitmq k/name=db k/part-of=rabbitmq", Some("RabbitmqCluster"), "RabbitmqCluster", Tolerates, "persistence.storage"),
            ("app=containerized-data-importer", Some("DataVolume"), "DataVolume", ByHandOnly, ""),
            ("k/managed-by=prometheus-operator k/name=prometheus k/instance=db", None, "Prometheus", Tolerates, "requests.storage"),
            ("elasticsearch.k8s.elastic.co/cluster-name=db", None, "Elasticsearch", Tolerates, "requests.storage"),
            ("application=spilo cluster-name=db", None, "Zalando postgresql", Tolerates, "volume.size"),
            ("clickhouse.altinity.com/chi=db", None, "ClickHouseInstallation", Tolerates, "requests.storage"),
            ("v1.min.io/tenant=db", None, "MinIO Tenant", Tolerates, "requests.storage"),
            ("k/managed-by=percona-server-mongodb-operator k/instance=db", None, "PerconaServerMongoDB", Tolerates, "requests.storage"),
            ("cassandra.datastax.com/datacenter=db", None, "CassandraDatacenter", Tolerates, "requests.storage"),
            (&crunchy, Some("PostgresCluster"), "Crunchy PostgresCluster", Objects, "walVolumeClaimSpec.resources.requests.storage"),
            ("strimzi.io/cluster=k strimzi.io/pool-name=db", None, "Strimzi KafkaNodePool", Objects, "spec.storage.size"),
            ("strimzi.io/cluster=db", None, "Strimzi Kafka", Objects, "kafka.storage.size"),
            ("k/managed-by=percona-xtradb-cluster-operator k/component=pxc k/instance=db", None, "PerconaXtraDBCluster", Objects, "requests.storage"),
            ("", Some("Database"), "Database", Objects, ""),
        ];
        for (labels, owner, kind, tolerance, field) in cases {
            let found =
                operator("data", labels, owner.map(|it| ("example.com/v1", it))).expect(labels);
            assert_eq!(
                (found.to_string(), found.tolerance()),
                (format!("the {kind} db"), tolerance)
            );
            assert!(
                found.field().unwrap_or_default().ends_with(field),
                "{found:?}"
            );
        }
        for owner in [("apps/v1", "StatefulSet"), ("v1", "Pod")] {
            assert_eq!(
                operator("data", "k/name=db k/instance=db", Some(owner)),
                None
            );
        }
    }

    #[test]
    fn a_wal_volume_is_no_sibling_of_a_data_volume() {
        let group = |cluster, role| {
            operator(
                "",
                &format!("cnpg.io/cluster={cluster} cnpg.io/pvcRole={role}"),
                None,
            )
            .unwrap()
            .replica_group
            .unwrap()
        };
        assert_eq!(group("a", "PG_DATA"), group("a", "PG_DATA"));
        assert!(
            group("a", "PG_DATA") != group("a", "PG_WAL")
                && group("a", "PG_DATA") != group("b", "PG_DATA")
        );
    }

    #[test]
    fn a_name_that_kubectl_or_a_shell_would_misread_gets_no_command() {
        for (name, has_command) in [("db", true), ("-shost.example", false), ("a;b", false)] {
            let found = operator("data", &format!("strimzi.io/cluster={name}"), None).unwrap();
            assert_eq!(
                found.patch_command("shop", Bytes::gib(9)).is_some(),
                has_command,
                "{name}"
            );
        }
    }
}
