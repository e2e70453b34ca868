//! The requests that replacing a StatefulSet takes.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::Resource;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PostParams, Preconditions};
use kube::core::Request;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::manifest::Manifest;
use crate::kubernetes::{Metadata, MetadataOnly, Partial};
use crate::plugin::cluster::{Cluster, FIELD_MANAGER, list_objects, patch, patch_params, timed};
use crate::plugin::error::Error;

/// One StatefulSet, and its namespace's pods and claims.
pub(super) struct SetApi<'a> {
    pub cluster: &'a Cluster,
    pub namespace: String,
    pub name: String,
}

impl SetApi<'_> {
    pub(super) async fn get(&self) -> Result<Option<Manifest>, Error> {
        match self
            .send(self.collection().get(&self.name, &GetParams::default()))
            .await
        {
            Err(error) if error.has_code(Error::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Returns the set as admission has left it.
    pub(super) async fn create(&self, set: &Manifest, dry_run: bool) -> Result<Manifest, Error> {
        let params = PostParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
        };
        self.send(
            self.collection()
                .create(&params, set.0.to_string().into_bytes()),
        )
        .await
    }

    /// Leaves its pods, revisions and claims. A real deletion is of this very version alone.
    pub(super) async fn orphan(&self, set: &Manifest, dry_run: bool) -> Result<(), Error> {
        let version = set.text("/metadata/resourceVersion");
        let params = DeleteParams {
            dry_run,
            preconditions: Some(Preconditions {
                uid: Some(set.uid().into()),
                resource_version: (!dry_run).then(|| version.into()),
            }),
            ..DeleteParams::orphan()
        };
        let request = self.collection().delete(&self.name, &params);
        self.send::<IgnoredAny>(request).await.map(drop)
    }

    /// Returns the set as the server admitted it.
    pub(super) async fn patch(&self, change: Value, dry_run: bool) -> Result<Manifest, Error> {
        let (params, change) = (patch_params(dry_run), Patch::Merge(change));
        (self.send(self.collection().patch(&self.name, &params, &change))).await
    }

    pub(super) async fn pods(&self) -> Result<Vec<Metadata>, Error> {
        let prefix = format!("{}-", self.name);
        self.list::<Pod>(|name| name.starts_with(&prefix)).await
    }

    pub(super) async fn claims(&self) -> Result<Vec<Metadata>, Error> {
        let infix = format!("-{}-", self.name);
        self.list::<PersistentVolumeClaim>(|name| name.contains(&infix))
            .await
    }

    /// An object that cannot be read is an error here, since it may be the one that matters.
    async fn list<K>(&self, has_name: impl Fn(&str) -> bool) -> Result<Vec<Metadata>, Error>
    where
        K: Resource<Scope = NamespaceResourceScope>,
        MetadataOnly<K>: Partial<Kind = K>,
    {
        let api = self.cluster.api::<MetadataOnly<K>>(Some(&self.namespace));
        let read = list_objects(api, ListParams::default(), |object| {
            has_name(&object.key().1).then(|| object.read())
        });
        read.await?.into_iter().map(|it| Ok(it?.metadata)).collect()
    }

    pub(super) async fn claims_owned_by(&self, uid: &str) -> Result<Vec<Metadata>, Error> {
        let mut claims = self.claims().await?;
        claims.retain(|claim| claim.owner_references.iter().any(|it| it.uid == uid));
        Ok(claims)
    }

    pub(super) async fn remove_owner(
        &self,
        claim: &Metadata,
        uid: &str,
        dry_run: bool,
    ) -> Result<(), Error> {
        let others = Vec::from_iter(claim.owner_references.iter().filter(|it| it.uid != uid));
        let metadata =
            json!({"resourceVersion": claim.resource_version, "ownerReferences": others});
        let claims =
            (self.cluster).api::<MetadataOnly<PersistentVolumeClaim>>(Some(&self.namespace));
        patch(&claims, &claim.name, json!({"metadata": metadata}), dry_run).await
    }

    fn collection(&self) -> Request {
        Request::new(format!(
            "/apis/apps/v1/namespaces/{}/statefulsets",
            self.namespace
        ))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, Error> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        timed(self.cluster.client.request(request)).await
    }
}
