//! Reads objects so that an odd one harms only itself.
//!
//! The API server accepts values that k8s-openapi cannot parse, such as the last second of the year
//! 9999, and kube fails a whole list or watch for one of them. So each kind is read as a [`Partial`]
//! with only the fields that are needed, and is requested as an [`Object`], which keeps its failure
//! to itself.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::FieldManager;
use super::error::json_fault;

pub(crate) type Annotations = BTreeMap<String, String>;

/// A time, kept as text until it is needed.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Time(String);

impl Time {
    /// `None` if it is out of range.
    pub(crate) fn parse(&self) -> Option<Timestamp> {
        self.0.parse().ok()
    }
}

/// The part of `ObjectMeta` that volgrow uses.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub owner_references: Vec<OwnerReference>,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub managed_fields: Vec<FieldManager>,
}

/// Some of the fields of one kind of object. None of them may hold k8s-openapi's `ObjectMeta` or times.
pub(crate) trait Partial: Clone + Debug + DeserializeOwned + Send + Sync + 'static {
    type Kind: Resource<DynamicType = ()> + k8s_openapi::Resource;
    /// Whether the server may leave out all but the metadata.
    const METADATA_ONLY: bool = false;

    fn metadata(&self) -> &Metadata;
}

/// An object of kind `K` in the usual shape.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Fields<K, Spec, Status = IgnoredAny> {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: Option<Spec>,
    pub status: Option<Status>,
    #[serde(skip)]
    kind: PhantomData<K>,
}

impl<K, Spec, Status> Partial for Fields<K, Spec, Status>
where
    K: Resource<DynamicType = ()> + k8s_openapi::Resource,
    Self: Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    type Kind = K;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// The metadata of an object of kind `K`.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct MetadataOnly<K> {
    pub metadata: Metadata,
    #[serde(skip)]
    kind: PhantomData<K>,
}

impl<K> Partial for MetadataOnly<K>
where
    K: Resource<DynamicType = ()> + k8s_openapi::Resource + Clone + Debug + Send + Sync + 'static,
{
    type Kind = K;
    const METADATA_ONLY: bool = true;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// Names an object that cannot be read, and holds none of its content.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the {kind} {name} cannot be read ({fault})")]
pub(crate) struct ParseError {
    kind: String,
    /// With its namespace, if it has one.
    name: String,
    fault: String,
}

/// What to give `kube::Api` as its type. Through [`Resource`] it has only its namespace, name and
/// resource version, also when the rest cannot be read.
#[derive(Clone, Debug)]
pub(crate) struct Object<T> {
    identity: ObjectMeta,
    content: Result<T, ParseError>,
}

impl<T> Object<T> {
    pub(crate) fn read(self) -> Result<T, ParseError> {
        self.content
    }

    /// Logs the name of an object that cannot be read.
    #[cfg(feature = "node")]
    pub(crate) fn or_log(self) -> Option<T> {
        (self
            .content
            .inspect_err(|error| tracing::warn!(%error, "skipping an object")))
        .ok()
    }

    /// Its namespace, which may be empty, and its name.
    pub(crate) fn key(&self) -> (String, String) {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        (text(&self.identity.namespace), text(&self.identity.name))
    }
}

impl<T: Partial> Object<T> {
    /// Fails only if the object cannot even be named.
    fn parse(json: &str) -> serde_json::Result<Self> {
        let (identity, content) = match serde_json::from_str::<T>(json) {
            Ok(content) => (Identity::of(content.metadata()), Ok(content)),
            Err(error) => {
                let Named { metadata } = serde_json::from_str(json)?;
                let error = ParseError {
                    kind: T::Kind::kind(&()).into(),
                    name: match metadata.namespace.as_str() {
                        "" => metadata.name.clone(),
                        namespace => format!("{namespace}/{}", metadata.name),
                    },
                    fault: json_fault(&error),
                };
                (metadata, Err(error))
            }
        };
        let identity = ObjectMeta {
            namespace: Some(identity.namespace),
            name: Some(identity.name),
            resource_version: Some(identity.resource_version),
            ..Default::default()
        };
        Ok(Self { identity, content })
    }
}

#[derive(Deserialize)]
struct Named {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    #[serde(default)]
    namespace: String,
    name: String,
    resource_version: String,
}

impl Identity {
    fn of(metadata: &Metadata) -> Self {
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            resource_version: metadata.resource_version.clone(),
        }
    }
}

impl<'de, T: Partial> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Finding the object's end first lets the list go on after a failure. kube parses from a
        // string, so this borrows.
        let json = <&RawValue>::deserialize(deserializer)?;
        Self::parse(json.get()).map_err(|_| D::Error::custom("an object has no name"))
    }
}

impl<T: Partial> Resource for Object<T> {
    type DynamicType = ();
    type Scope = <T::Kind as Resource>::Scope;

    fn kind(dynamic: &()) -> Cow<'_, str> {
        T::Kind::kind(dynamic)
    }

    fn group(dynamic: &()) -> Cow<'_, str> {
        T::Kind::group(dynamic)
    }

    fn version(dynamic: &()) -> Cow<'_, str> {
        T::Kind::version(dynamic)
    }

    fn plural(dynamic: &()) -> Cow<'_, str> {
        T::Kind::plural(dynamic)
    }

    fn metadata_api() -> bool {
        T::METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::ResourceExt;
    use kube::core::{ObjectList, WatchEvent};
    use serde_json::{Value, json};

    use super::*;

    type Numbered = Object<Fields<Pod, u8>>;

    fn pod(name: &str, spec: Value) -> Value {
        let odd = "9999-12-31T23:59:59Z";
        let metadata = json!({
            "namespace": "ns", "name": name, "resourceVersion": "7",
            "creationTimestamp": odd, "deletionTimestamp": odd, "managedFields": [{"time": odd}],
        });
        json!({"metadata": metadata, "spec": spec})
    }

    #[test]
    fn an_unreadable_object_is_named_and_the_list_goes_on() {
        let items = [pod("a", json!("secret")), pod("b", json!(1))];
        let list = json!({"items": items}).to_string();
        let list: ObjectList<Numbered> = serde_json::from_str(&list).unwrap();
        assert!(!format!("{list:?}").contains("secret"));
        let [odd, plain] = <[_; 2]>::try_from(list.items).unwrap().map(Object::read);
        let error = odd.unwrap_err().to_string();
        assert!(error.starts_with("the Pod ns/a cannot be read"), "{error}");
        assert_eq!(plain.unwrap().spec, Some(1));
    }

    #[test]
    fn a_watch_can_resume_after_an_unreadable_object() {
        let line = format!(r#"{{"type":"MODIFIED","object":{}}}"#, pod("a", json!([])));
        let event: WatchEvent<Numbered> = serde_json::from_str(&line).unwrap();
        assert!(matches!(event, WatchEvent::Modified(object)
            if object.resource_version().unwrap() == "7" && object.content.is_err()));
    }
}
