//! Whether the claims fit their quotas together. The API server would try them one at a time. Pure.

use super::plan::{Item, Outcome};
use crate::model::Bytes;
use crate::plugin::cluster::objects::ResourceQuota;

/// One limit of one quota.
struct Budget<'a> {
    namespace: &'a str,
    quota: &'a str,
    /// `None` for every class.
    class: Option<&'a str>,
    left: Bytes,
}

/// Fails each claim for which the claims before it leave no room.
pub(super) fn check(quotas: &[ResourceQuota], items: &mut [Item]) {
    let mut budgets: Vec<_> = quotas.iter().filter_map(budgets).flatten().collect();
    for item in items
        .iter_mut()
        .filter(|item| item.outcome == Outcome::Planned)
    {
        let cost = item.to.saturating_sub(item.charged);
        let applies = |budget: &&mut Budget| {
            budget.namespace == item.namespace
                && budget
                    .class
                    .is_none_or(|class| item.class.as_deref() == Some(class))
        };
        let applying: Vec<_> = budgets.iter_mut().filter(applies).collect();
        if let Some(Budget { quota, left, .. }) = applying.iter().find(|budget| budget.left < cost)
        {
            item.fail(format!("It needs {cost} more, and after the claims above the quota {quota} has {left} left."));
        } else {
            applying
                .into_iter()
                .for_each(|budget| budget.left = budget.left.saturating_sub(cost));
        }
    }
}

fn budgets(quota: &ResourceQuota) -> Option<Vec<Budget<'_>>> {
    let (spec, status) = (quota.spec.as_ref()?, quota.status.as_ref()?);
    if spec.scopes.is_some() || spec.scope_selector.is_some() {
        return None;
    }
    let limits = status.hard.as_ref()?.iter().filter_map(|(key, hard)| {
        let class = match key.strip_suffix("requests.storage")? {
            "" => None,
            prefix => Some(prefix.strip_suffix(".storageclass.storage.k8s.io/")?),
        };
        let used = Bytes::from_quantity(&status.used.as_ref()?.get(key)?.0).ok()?;
        Some(Budget {
            namespace: &quota.metadata.namespace,
            quota: &quota.metadata.name,
            class,
            left: Bytes::from_quantity(&hard.0).ok()?.saturating_sub(used),
        })
    });
    Some(limits.collect())
}
