//! Single requests to the API server, with a timeout and an error that says whether to try again.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::{Api, ListParams, PatchParams};
use serde_json::Value;

use crate::agent::reconciler::RequestError;
use crate::kubernetes::managed_fields::{AGENT_MANAGER, as_patch};
use crate::kubernetes::{MetadataOnly, Object, Partial, explain, name_selector};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = &error else {
            return Self::Failed(explain(&error));
        };
        match status.code {
            404 | 409 => Self::Outdated,
            400 | 403 | 422 => Self::Refused(explain(&error)),
            // A webhook that is down, and fails closed, shares its code with etcd's hiccups.
            500 if status.message.contains("failed calling webhook") => {
                Self::WebhookDown(explain(&error))
            }
            429 | 500.. => Self::Busy(explain(&error)),
            _ => Self::Failed(explain(&error)),
        }
    }
}

pub(crate) async fn timed<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    let silent = |_| RequestError::Failed(format!("no answer within {REQUEST_TIMEOUT:?}"));
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, request)
        .await
        .map_err(silent)??)
}

/// A consistent read. It lists by name, so that RBAC needs no `get`.
pub(crate) async fn fetch<K: Partial>(
    api: &Api<Object<K>>,
    name: &str,
) -> Result<Option<Object<K>>, RequestError> {
    let by_name = ListParams::default().fields(&name_selector(name));
    Ok(timed(api.list(&by_name)).await?.items.pop())
}

/// Returns the object's new resource version.
pub(crate) async fn patch<K>(
    api: Api<Object<MetadataOnly<K>>>,
    name: &str,
    change: Value,
) -> Result<String, RequestError>
where
    MetadataOnly<K>: Partial,
{
    send_patch(api, name, change, false).await
}

/// The same, but admission only says whether it would allow it.
pub(crate) async fn dry_run<K>(
    api: Api<Object<MetadataOnly<K>>>,
    name: &str,
    change: Value,
) -> Result<String, RequestError>
where
    MetadataOnly<K>: Partial,
{
    send_patch(api, name, change, true).await
}

async fn send_patch<K: Partial>(
    api: Api<Object<K>>,
    name: &str,
    change: Value,
    dry_run: bool,
) -> Result<String, RequestError> {
    let params = PatchParams {
        dry_run,
        field_manager: Some(AGENT_MANAGER.into()),
        ..Default::default()
    };
    let patched = timed(api.patch(name, &params, &as_patch(change))).await?;
    Ok(patched.resource_version().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_lasting_answer_is_a_refusal() {
        let answer = |code, message| {
            let status = json!({"code": code, "message": message});
            RequestError::from(kube::Error::Api(serde_json::from_value(status).unwrap()))
        };
        let webhook = r#"Internal error occurred: failed calling webhook "pods.example""#;
        assert!(matches!(answer(500, webhook), RequestError::WebhookDown(_)));
        assert!(matches!(
            answer(403, "exceeded quota"),
            RequestError::Refused(_)
        ));
        assert!(matches!(
            answer(500, "etcdserver: leader changed"),
            RequestError::Busy(_)
        ));
        assert!(matches!(
            answer(429, "too many requests"),
            RequestError::Busy(_)
        ));
    }
}
