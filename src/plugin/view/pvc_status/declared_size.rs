//! Where a claim stands with the size that its StatefulSet declares.

use crate::claim::{DeclaredSize, annotation};
use crate::model::{Finding, Reason, Topic};
use crate::plugin::cluster::snapshot::PvcInfo;

impl PvcInfo {
    /// The declared size, while the agent has yet to ask for it.
    fn unrequested_size(&self) -> Option<&DeclaredSize> {
        let member = self.member.as_ref().filter(|it| it.is_replica)?;
        (member.declared.as_ref()).filter(|declared| declared.size > self.wanted())
    }

    /// Why it will not.
    pub(crate) fn declared_size_obstacle(&self) -> Option<Finding> {
        self.unrequested_size()?;
        let report = &self.published()?.report;
        let is_about_it = |note: &&Finding| note.reason.topic() == Topic::DeclaredSize;
        let warning = report.warnings.iter().find(is_about_it);
        let blocker = report.blockers.iter().find(|it| !self.driver_passes(it));
        (self.declared_size_off()).or_else(|| warning.or(blocker).cloned())
    }

    /// The obstacle, or that there is none.
    pub(crate) fn declared_size_note(&self) -> Option<Finding> {
        let rest = "and the agent has yet to request it.";
        let due = self.unrequested_size()?.note(Reason::DeclaredSizeDue, rest);
        Some(self.declared_size_obstacle().unwrap_or(due))
    }

    /// A template sizes only new claims, so one that was raised leaves the old ones behind.
    pub(crate) fn smaller_than_template(&self) -> Option<Finding> {
        let (size, claim) = (
            self.template_size.filter(|&it| it > self.wanted())?,
            &self.summary.claim,
        );
        let message = format!(
            "Its StatefulSet's template has {size}, and Kubernetes does not raise an existing claim to \
             that. Run: kubectl volgrow resize {} -n {} --to {}",
            claim.name,
            claim.namespace,
            size.to_quantity()
        );
        Some(Finding::new(Reason::SmallerThanTemplate, message))
    }

    pub(super) fn declared_size_off(&self) -> Option<Finding> {
        let (declared, key) = (self.unrequested_size()?, annotation::STATEFULSET_LIMIT);
        let opt_out = match self.summary.claim.annotations.contains_key(key) {
            true => ", and the claim's own must not turn it off",
            false => "",
        };
        let rest = format!(
            "but the agent may not follow that: it needs the chart value statefulSets and {key} on the \
             StorageClass{opt_out}."
        );
        let is_off = self.published()?.report.stateful_set_limit.is_none();
        is_off.then(|| declared.note(Reason::DeclaredSizeOff, &rest))
    }
}
