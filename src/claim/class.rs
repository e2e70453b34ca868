//! The part of a StorageClass that bears on its volumes' sizes.

use k8s_openapi::api::storage;
use serde::Deserialize;

use super::settings::keys;
use crate::kubernetes::{Annotations, Metadata, Partial};

/// The parameters in which drivers take the type of disk, in any letter case.
const DISK_TYPE: [&str; 3] = ["type", "skuName", "storageAccountType"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StorageClass {
    metadata: Metadata,
    allow_volume_expansion: bool,
    parameters: Annotations,
}

impl Partial for StorageClass {
    type Kind = storage::v1::StorageClass;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Class {
    pub settings: Annotations,
    /// `None` if the class cannot be read.
    pub expandable: Option<bool>,
    /// In lower case, and empty for the driver's default.
    pub disk_type: String,
}

impl Class {
    pub(crate) fn read(class: StorageClass) -> Self {
        let is_type = |key: &str| DISK_TYPE.iter().any(|it| it.eq_ignore_ascii_case(key));
        let disk_type = class.parameters.iter().find(|(key, _)| is_type(key));
        Self {
            settings: keys::ours(&class.metadata),
            expandable: Some(class.allow_volume_expansion),
            disk_type: disk_type.map_or(String::new(), |it| it.1.trim().to_ascii_lowercase()),
        }
    }

    /// It may hold the narrowest policy, so it counts as that and not as absent.
    #[cfg(feature = "node")]
    pub(crate) fn unreadable() -> Self {
        let settings = Annotations::from([(super::annotation::POLICY.into(), "ignore".into())]);
        Self {
            settings,
            ..Self::default()
        }
    }
}
