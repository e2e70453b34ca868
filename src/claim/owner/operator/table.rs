//! The operators that volgrow knows, from their source. docs/guides/gitops.md lists them.

use super::Tolerance::{self, ByHandOnly, Objects, Tolerates};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Known {
    /// It ends with the resource's kind.
    pub kind: &'static str,
    /// As kubectl spells it.
    pub resource: &'static str,
    /// The label with the resource's name. Without it, the claim's controller gives the name.
    pub name_label: &'static str,
    /// A claim has all of these. An empty value stands for any.
    pub labels: &'static [(&'static str, &'static str)],
    /// Empty if the size cannot be changed there.
    pub field: &'static str,
    pub item: Item,
    /// A field that must be true for a larger size to take effect.
    pub switch: Option<&'static str>,
    pub tolerance: Tolerance,
    /// With the name, these tell which claims hold the same data. A StatefulSet's need none.
    pub replica_labels: &'static [&'static str],
}

/// How to find the claim's element in the list that `field` passes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    None,
    /// This label has its name.
    Named(&'static str),
    VolumeId,
}

const USUAL: Known = Known {
    kind: "",
    resource: "",
    name_label: "",
    labels: &[],
    field: "",
    item: Item::None,
    switch: None,
    tolerance: Tolerates,
    replica_labels: &[],
};

const NAME: &str = "app.kubernetes.io/name";
const INSTANCE: &str = "app.kubernetes.io/instance";
const COMPONENT: &str = "app.kubernetes.io/component";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const CNPG_ROLE: &[&str] = &["cnpg.io/pvcRole", "cnpg.io/tablespaceName"];
const CRUNCHY_ROLE: &[&str] = &["postgres-operator.crunchydata.com/role"];
const CRUNCHY_SET: Item = Item::Named("postgres-operator.crunchydata.com/instance-set");

/// The first row that matches decides.
#[rustfmt::skip]
pub(super) const KNOWN: &[Known] = &[
    Known {
        kind: "CloudNativePG Cluster", resource: "clusters.postgresql.cnpg.io", name_label: "cnpg.io/cluster",
        labels: &[("cnpg.io/pvcRole", "PG_WAL")],
        field: "spec.walStorage.size",
        replica_labels: CNPG_ROLE, ..USUAL
    },
    Known {
        kind: "CloudNativePG Cluster", resource: "clusters.postgresql.cnpg.io", name_label: "cnpg.io/cluster",
        labels: &[("cnpg.io/pvcRole", "PG_TABLESPACE")],
        field: "spec.tablespaces[].storage.size",
        replica_labels: CNPG_ROLE, item: Item::Named("cnpg.io/tablespaceName"), ..USUAL
    },
    Known {
        kind: "CloudNativePG Cluster", resource: "clusters.postgresql.cnpg.io", name_label: "cnpg.io/cluster",
        labels: &[("cnpg.io/cluster", "")],
        field: "spec.storage.size",
        replica_labels: CNPG_ROLE, ..USUAL
    },
    Known {
        kind: "VMSingle", resource: "vmsingles.operator.victoriametrics.com", name_label: INSTANCE,
        labels: &[("managed-by", "vm-operator"), (NAME, "vmsingle")],
        field: "spec.storage.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "VMCluster", resource: "vmclusters.operator.victoriametrics.com", name_label: INSTANCE,
        labels: &[("managed-by", "vm-operator"), (NAME, "vmstorage")],
        field: "spec.vmstorage.storage.volumeClaimTemplate.spec.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "RabbitmqCluster", resource: "rabbitmqclusters.rabbitmq.com", name_label: NAME,
        labels: &[(COMPONENT, "rabbitmq")],
        field: "spec.persistence.storage",
        ..USUAL
    },
    Known {
        kind: "DataVolume", resource: "datavolumes.cdi.kubevirt.io", name_label: "",
        labels: &[("app", "containerized-data-importer")],
        field: "",
        tolerance: ByHandOnly, ..USUAL
    },
    Known {
        kind: "Prometheus", resource: "prometheuses.monitoring.coreos.com", name_label: INSTANCE,
        labels: &[(MANAGED_BY, "prometheus-operator"), (NAME, "prometheus")],
        field: "spec.storage.volumeClaimTemplate.spec.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "Alertmanager", resource: "alertmanagers.monitoring.coreos.com", name_label: INSTANCE,
        labels: &[(MANAGED_BY, "prometheus-operator"), (NAME, "alertmanager")],
        field: "spec.storage.volumeClaimTemplate.spec.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "Elasticsearch", resource: "elasticsearches.elasticsearch.k8s.elastic.co", name_label: "elasticsearch.k8s.elastic.co/cluster-name",
        labels: &[("elasticsearch.k8s.elastic.co/cluster-name", "")],
        field: "spec.nodeSets[].volumeClaimTemplates[].spec.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "Zalando postgresql", resource: "postgresqls.acid.zalan.do", name_label: "cluster-name",
        labels: &[("application", "spilo")],
        field: "spec.volume.size",
        ..USUAL
    },
    Known {
        kind: "ClickHouseInstallation", resource: "clickhouseinstallations.clickhouse.altinity.com", name_label: "clickhouse.altinity.com/chi",
        labels: &[("clickhouse.altinity.com/chi", "")],
        field: "spec.templates.volumeClaimTemplates[].spec.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "MinIO Tenant", resource: "tenants.minio.min.io", name_label: "v1.min.io/tenant",
        labels: &[("v1.min.io/tenant", "")],
        field: "spec.pools[].volumeClaimTemplate.spec.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "PerconaServerMongoDB", resource: "perconaservermongodbs.psmdb.percona.com", name_label: INSTANCE,
        labels: &[(MANAGED_BY, "percona-server-mongodb-operator")],
        field: "spec.replsets[].volumeSpec.persistentVolumeClaim.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "CassandraDatacenter", resource: "cassandradatacenters.cassandra.datastax.com", name_label: "cassandra.datastax.com/datacenter",
        labels: &[("cassandra.datastax.com/datacenter", "")],
        field: "spec.storageConfig.cassandraDataVolumeClaimSpec.resources.requests.storage",
        ..USUAL
    },
    Known {
        kind: "Crunchy PostgresCluster", resource: "postgresclusters.postgres-operator.crunchydata.com", name_label: "postgres-operator.crunchydata.com/cluster",
        labels: &[("postgres-operator.crunchydata.com/role", "pgdata")],
        field: "spec.instances[].dataVolumeClaimSpec.resources.requests.storage",
        tolerance: Objects, item: CRUNCHY_SET, replica_labels: CRUNCHY_ROLE, ..USUAL
    },
    Known {
        kind: "Crunchy PostgresCluster", resource: "postgresclusters.postgres-operator.crunchydata.com", name_label: "postgres-operator.crunchydata.com/cluster",
        labels: &[("postgres-operator.crunchydata.com/role", "pgwal")],
        field: "spec.instances[].walVolumeClaimSpec.resources.requests.storage",
        tolerance: Objects, item: CRUNCHY_SET, replica_labels: CRUNCHY_ROLE, ..USUAL
    },
    Known {
        kind: "Crunchy PostgresCluster", resource: "postgresclusters.postgres-operator.crunchydata.com", name_label: "postgres-operator.crunchydata.com/cluster",
        labels: &[("postgres-operator.crunchydata.com/cluster", "")],
        field: "spec.backups.pgbackrest.repos[].volume.volumeClaimSpec.resources.requests.storage",
        tolerance: Objects, item: Item::Named("postgres-operator.crunchydata.com/pgbackrest-repo"), ..USUAL
    },
    Known {
        kind: "Strimzi KafkaNodePool", resource: "kafkanodepools.kafka.strimzi.io", name_label: "strimzi.io/pool-name",
        labels: &[("strimzi.io/cluster", "")],
        field: "spec.storage.volumes[].size",
        tolerance: Objects, item: Item::VolumeId, ..USUAL
    },
    Known {
        kind: "Strimzi KafkaNodePool", resource: "kafkanodepools.kafka.strimzi.io", name_label: "strimzi.io/pool-name",
        labels: &[("strimzi.io/cluster", "")],
        field: "spec.storage.size",
        tolerance: Objects, ..USUAL
    },
    Known {
        kind: "Strimzi Kafka", resource: "kafkas.kafka.strimzi.io", name_label: "strimzi.io/cluster",
        labels: &[(NAME, "zookeeper"), ("strimzi.io/cluster", "")],
        field: "spec.zookeeper.storage.size",
        tolerance: Objects, ..USUAL
    },
    Known {
        kind: "Strimzi Kafka", resource: "kafkas.kafka.strimzi.io", name_label: "strimzi.io/cluster",
        labels: &[("strimzi.io/cluster", "")],
        field: "spec.kafka.storage.size",
        tolerance: Objects, ..USUAL
    },
    Known {
        kind: "PerconaXtraDBCluster", resource: "perconaxtradbclusters.pxc.percona.com", name_label: INSTANCE,
        labels: &[(MANAGED_BY, "percona-xtradb-cluster-operator"), (COMPONENT, "pxc")],
        field: "spec.pxc.volumeSpec.persistentVolumeClaim.resources.requests.storage",
        tolerance: Objects, switch: Some("spec.enableVolumeExpansion"), ..USUAL
    },
];
