//! How far a replacement has come, and what forbids going on. Pure.

use super::manifest::{Manifest, POLICY};
use super::saved::Saved;
use crate::claim::{StatefulSet, annotation};
use crate::kubernetes::Metadata;

#[derive(Debug, PartialEq)]
pub(super) enum Stage {
    /// The saved set, with the saved spec but perhaps for the policy.
    Present(Manifest),
    Edited,
    /// The garbage collector is releasing its pods.
    Deleting,
    Gone,
    Replaced(Manifest),
}

/// An error if someone else has deleted or replaced the set.
pub(super) fn stage(saved: &Saved, live: Option<Manifest>) -> Result<Stage, String> {
    let old = &saved.stateful_set;
    match live {
        Some(live) if live.uid() != old.uid() => {
            match live.size_of(&saved.template) >= Some(saved.size) {
                true => Ok(Stage::Replaced(live)),
                false => Err(
                    "Another StatefulSet of this name exists, without the new size. Start again with \
                --update-template."
                        .into(),
                ),
            }
        }
        Some(live) if live.own_policy().is_some_and(|own| own != *old.policy()) => {
            Err(interrupted(&live).unwrap_or_default())
        }
        Some(live) if !live.is_being_deleted() => {
            let has_policy = live.policy() == old.policy() || live.is_retained_by_plugin();
            Ok(match has_policy && live.difference(old, POLICY).is_none() {
                true => Stage::Present(live),
                false => Stage::Edited,
            })
        }
        _ if saved.deleted_at_revision.is_none() => {
            Err("Someone else has deleted the StatefulSet, so it is not created again.".into())
        }
        Some(_) => Ok(Stage::Deleting),
        None => Ok(Stage::Gone),
    }
}

/// `admitted` is the server's answer to setting `Retain`.
pub(super) fn retention_undone(set: &Manifest, admitted: &Manifest) -> Option<String> {
    (set.deletes_claims() && admitted.deletes_claims()).then(|| {
        "Admission would not let it retain its claims while it is replaced. Exempt it from the \
         webhook that sets persistentVolumeClaimRetentionPolicy."
            .into()
    })
}

/// Why this set must not be deleted now, each with its remedy.
pub(super) fn before_deletion(
    set: &Manifest,
    pods: &[Metadata],
    sync_suspended: bool,
) -> Vec<String> {
    let owner = set.list("/metadata/ownerReferences").first().map(|owner| {
        let field = |name| {
            owner
                .get(name)
                .and_then(|it| it.as_str())
                .unwrap_or_default()
        };
        format!(
            "The {} {} owns it, and would put the old template back; set the size there.",
            field("kind"),
            field("name")
        )
    });
    let finalizer = set.list("/metadata/finalizers").first().map(|name| {
        format!("Its finalizer {name} would act on the deletion; declare the size with {}TEMPLATE instead.", annotation::SIZE_PREFIX)
    });
    let sync = synced_by(set).filter(|_| !sync_suspended).map(|tool| {
        format!("{tool} tracks it, and could prune its pods or put the old set back; suspend its sync, and pass --sync-suspended.")
    });
    let refusals = [owner, finalizer, sync, unsettled(set, pods)];
    refusals.into_iter().flatten().collect()
}

/// A new set has no memory of a rollout or of a scaling down, and would finish either in its own way.
/// A replica that is yet to be started is no obstacle.
fn unsettled(manifest: &Manifest, pods: &[Metadata]) -> Option<String> {
    let set = manifest.read();
    let mut replicas = pods
        .iter()
        .filter(|pod| set.ordinal_of(&pod.name).is_some());
    let [current, update] =
        ["current", "update"].map(|it| manifest.text(&format!("/status/{it}Revision")));
    let has_partition = manifest
        .at("/spec/updateStrategy/rollingUpdate/partition")
        .as_u64()
        > Some(0);
    let cause = if !manifest.is_observed() {
        "Its controller has not acted on its last change; try again".into()
    } else if let Some(pod) =
        stray_pod(&set, pods).or(replicas.find(|it| it.deletion_timestamp.is_some()))
    {
        format!(
            "It is scaling down or replacing a pod; try again once {} has gone",
            pod.name
        )
    } else if let Some(pod) = outdated_pod(manifest, pods, update) {
        format!(
            "The pod {} is not at the latest revision, so the new set could restart it; finish the rollout, or roll it back",
            pod.name
        )
    } else if has_partition && current != update && !manifest.has_all_replicas() {
        "A partition holds its rollout back, and the new set would start a missing pod at the latest revision".into()
    } else {
        return None;
    };
    Some(format!(
        "{cause}. To give the claims their space now, leave out --update-template."
    ))
}

fn outdated_pod<'a>(
    manifest: &Manifest,
    pods: &'a [Metadata],
    revision: &str,
) -> Option<&'a Metadata> {
    // Then neither set restarts a pod, and either would replace one with the latest revision.
    if manifest.text("/spec/updateStrategy/type") == "OnDelete" {
        return None;
    }
    let set = manifest.read();
    let mut replicas = pods
        .iter()
        .filter(|pod| set.ordinal_of(&pod.name).is_some());
    replicas.find(|pod| {
        pod.labels
            .get("controller-revision-hash")
            .is_none_or(|it| it != revision)
    })
}

fn stray_pod<'a>(set: &StatefulSet, pods: &'a [Metadata]) -> Option<&'a Metadata> {
    pods.iter()
        .find(|pod| (set.ordinal_of(&pod.name)).is_some_and(|n| !set.ordinals.contains(&n)))
}

/// Why the new set must not be created now.
pub(super) fn before_creation(saved: &Saved, pods: &[Metadata]) -> Option<String> {
    let set = saved.stateful_set.read();
    let stray = stray_pod(&set, pods).map(|pod| {
        format!("The pod {} is not one of the saved replicas, so the new set would delete it, and perhaps its claims; remove the pod first.", pod.name)
    });
    let outdated = outdated_pod(&saved.stateful_set, pods, saved.deleted_at_revision.as_ref()?).map(|pod| {
        format!("The pod {} is not at the saved revision, so the new set would restart it; resume from the file of the latest resize.", pod.name)
    });
    stray.or(outdated)
}

/// Another cluster can have a set of the same name, even one that was resized already.
pub(super) fn is_same_cluster(saved: &Saved, claims: &[Metadata], server: &str) -> bool {
    match saved.claim_uids.is_empty() {
        true => saved.server == server,
        false => claims
            .iter()
            .any(|claim| saved.claim_uids.contains(&claim.uid)),
    }
}

/// `admitted` is the answer to a dry run of the new set.
pub(super) fn changed_by_admission(saved: &Saved, admitted: &Manifest) -> Option<String> {
    // The server may spell the size in another way.
    let [wanted, got] =
        [&saved.stateful_set, admitted].map(|it| it.successor("", &saved.template, saved.size));
    let wanted = wanted.without_fields_dropped_from(&got);
    let resized = admitted.size_of(&saved.template) != Some(saved.size);
    let field = wanted
        .difference(&got, "")
        .or(resized.then(|| "volumeClaimTemplates".into()))?;
    let effect = if field == "template" {
        ", which would restart its pods"
    } else {
        ""
    };
    Some(format!(
        "Admission would change spec.{field} in the new set{effect}; look for a webhook, a policy or a feature gate that is off, and exempt the set or roll that change out first."
    ))
}

/// An earlier run's `Retain` must not be taken for the set's own policy.
pub(super) fn interrupted(set: &Manifest) -> Option<String> {
    let key = annotation::RETENTION_POLICY;
    set.annotation(key).map(|policy| {
        format!("Another resize of it was interrupted; finish it with the --resume command that it printed. If its file is lost, set spec.{POLICY} back to {policy}, and remove the annotation {key}.")
    })
}

/// Where else the old size stands.
pub(super) fn follow_up(saved: &Saved) -> String {
    let Saved {
        template,
        size,
        stateful_set: set,
        ..
    } = saved;
    let helm = set.annotation("meta.helm.sh/release-name").map(|release| {
        format!("Helm's release {release} keeps the old size. In its values, set the size of the claim template {template} to {size}. An upgrade with the old size will fail, and so will a rollback to it, half applied. To keep rollbacks working, leave the template and annotate the set with {}{template}={} instead.", annotation::SIZE_PREFIX, size.to_quantity())
    });
    let git =
        synced_by(set).map(|tool| format!("Commit the size {size} before {tool} syncs again."));
    match helm.into_iter().chain(git).collect::<Vec<_>>().join(" ") {
        advice if advice.is_empty() => {
            format!("Write {size} into the set's manifest too: applying the old size will fail.")
        }
        advice => advice,
    }
}

fn synced_by(set: &Manifest) -> Option<&'static str> {
    let mut managers =
        (set.list("/metadata/managedFields").iter()).filter_map(|it| it.get("manager")?.as_str());
    // By default Argo CD 2 tracks with a label that Helm charts use too, so only its writes tell.
    let is_argos = set.annotation("argocd.argoproj.io/tracking-id").is_some()
        || set.label("argocd.argoproj.io/instance").is_some()
        || managers.any(|name| name.starts_with("argocd-"));
    let is_fluxs = [
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
    ]
    .into_iter()
    .any(|key| set.label(key).is_some());
    (is_argos.then_some("Argo CD")).or(is_fluxs.then_some("Flux"))
}

#[cfg(test)]
#[allow(clippy::indexing_slicing)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::claim::fixtures::stateful_set_json;
    use crate::model::Bytes;
    use crate::plugin::commands::resize::template::manifest::retaining_policy;

    fn set(edit: impl FnOnce(&mut Value)) -> Manifest {
        let mut set = stateful_set_json(json!({}));
        set["spec"][POLICY] = json!({"whenDeleted": "Delete", "whenScaled": "Retain"});
        edit(&mut set);
        Manifest(set)
    }

    fn saved(is_deleting: bool) -> Saved {
        Saved {
            version: 1,
            template: "data".into(),
            size: Bytes::gib(2),
            force: false,
            skip_failed: false,
            allow_drift: false,
            sync_suspended: false,
            refuses_large_step: true,
            dependents: Vec::new(),
            claim_uids: vec!["claim-uid".into()],
            server: "https://here/".into(),
            deleted_at_revision: is_deleting.then(|| "db-a".into()),
            stateful_set: set(|_| ()),
        }
    }

    fn objects(names: &[&str]) -> Vec<Metadata> {
        let object = |name: &&str| Metadata {
            name: (*name).into(),
            uid: (*name).into(),
            labels: [("controller-revision-hash".into(), "db-a".into())].into(),
            ..Metadata::default()
        };
        names.iter().map(object).collect()
    }

    #[test]
    fn only_the_plugins_own_change_is_no_edit() {
        let stage = |edit: fn(&mut Value)| stage(&saved(false), Some(set(edit))).unwrap();
        let retained = |it: &mut Value| {
            it["spec"][POLICY] = retaining_policy();
            it["metadata"]["annotations"][annotation::RETENTION_POLICY] =
                set(|_| ()).policy().to_string().into();
        };
        assert!(matches!(stage(retained), Stage::Present(_)));
        assert!(matches!(
            stage(|it| it["metadata"]["labels"]["a"] = "b".into()),
            Stage::Present(_)
        ));
        assert!(matches!(
            stage(|it| it["spec"][POLICY] = retaining_policy()),
            Stage::Edited
        ));
        assert!(matches!(
            stage(|it| it["spec"]["replicas"] = 3.into()),
            Stage::Edited
        ));
        assert!(matches!(
            stage(|it| it["spec"]["future"] = 1.into()),
            Stage::Edited
        ));
    }

    #[test]
    fn a_set_that_someone_else_deleted_or_replaced_is_left_alone() {
        assert!(stage(&saved(false), None).is_err());
        let of_later_run = set(|it| {
            it["spec"][POLICY] = retaining_policy();
            it["metadata"]["annotations"][annotation::RETENTION_POLICY] =
                r#"{"whenScaled":"Delete"}"#.into();
        });
        assert!(stage(&saved(false), Some(of_later_run)).is_err());
        assert_eq!(stage(&saved(true), None), Ok(Stage::Gone));
        assert!(
            stage(
                &saved(true),
                Some(set(|it| it["metadata"]["uid"] = "new".into()))
            )
            .is_err()
        );
        let new = set(|_| ()).successor("db", "data", Bytes::gib(2));
        assert!(matches!(
            stage(&saved(true), Some(new)),
            Ok(Stage::Replaced(_))
        ));
    }

    #[test]
    fn each_refusal_has_its_cause() {
        let pods = objects(&["db-0", "db-1", "db-backup-0"]);
        assert_eq!(before_deletion(&set(|_| ()), &pods, false), [""; 0]);
        let owner = json!([{"kind": "Prometheus", "name": "main"}]);
        for (place, field, value, cause) in [
            (
                "metadata",
                "ownerReferences",
                owner,
                "The Prometheus main owns it",
            ),
            ("metadata", "finalizers", json!(["a/b"]), "finalizer"),
            (
                "metadata",
                "managedFields",
                json!([{"manager": "argocd-controller"}]),
                "Argo CD",
            ),
            (
                "metadata",
                "annotations",
                json!({"argocd.argoproj.io/tracking-id": "x"}),
                "Argo CD",
            ),
            (
                "metadata",
                "labels",
                json!({"helm.toolkit.fluxcd.io/name": "x"}),
                "Flux",
            ),
            ("metadata", "generation", json!(2), "has not acted"),
            ("spec", "replicas", json!(1), "scaling"),
            ("spec", "ordinals", json!({"start": 1}), "scaling"),
            (
                "status",
                "updateRevision",
                json!("db-b"),
                "db-0 is not at the latest",
            ),
        ] {
            let set = set(|it| it[place][field] = value);
            let refusals = before_deletion(&set, &pods, false);
            assert!(
                refusals.len() == 1 && refusals[0].contains(cause),
                "{refusals:?}"
            );
            let is_lifted = before_deletion(&set, &pods, true).is_empty();
            assert_eq!(is_lifted, ["Argo CD", "Flux"].contains(&cause), "{cause}");
        }
    }

    #[test]
    fn creation_needs_the_saved_replicas_at_the_saved_revision() {
        let mut saved = saved(true);
        assert_eq!(before_creation(&saved, &objects(&["db-1"])), None);
        assert!(
            before_creation(&saved, &objects(&["db-2"]))
                .unwrap()
                .contains("db-2")
        );
        saved.deleted_at_revision = Some("db-older".into());
        assert!(
            before_creation(&saved, &objects(&["db-1"]))
                .unwrap()
                .contains("restart")
        );
    }

    #[test]
    fn a_cluster_is_known_by_its_claims_or_else_by_its_address() {
        let mut saved = saved(true);
        assert!(is_same_cluster(
            &saved,
            &objects(&["claim-uid"]),
            "https://tunnel/"
        ));
        assert!(!is_same_cluster(
            &saved,
            &objects(&["other"]),
            "https://here/"
        ));
        saved.claim_uids.clear();
        assert!(is_same_cluster(&saved, &[], "https://here/"));
        assert!(!is_same_cluster(&saved, &[], "https://there/"));
    }

    #[test]
    fn admission_may_respell_the_size_and_change_nothing_else() {
        let admitted = |size: &str, pods: Value| {
            let admitted = set(|it| {
                it["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] =
                    size.into();
                it["spec"]
                    .as_object_mut()
                    .unwrap()
                    .extend(pods.as_object().cloned().unwrap());
            });
            changed_by_admission(&saved(false), &admitted)
        };
        assert_eq!(admitted("2048Mi", json!({})), None);
        assert!(admitted("3Gi", json!({})).is_some());
        assert!(
            admitted("2Gi", json!({"template": {}}))
                .unwrap()
                .contains("restart its pods")
        );
    }
}
