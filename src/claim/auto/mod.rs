//! Whether to raise a claim's request before its volume fills. Money is at stake, so every doubt
//! means no.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::auto_policy::AutoPolicy;
use super::{Cause, Claim, Note, Phase, Policy, Situation, Source, annotation};
use crate::model::{Assessment, Bytes, Coverage, Reason, Usage, Verdict};

/// The record that is written in the same patch as an automatic request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LastRequest {
    pub claim_uid: String,
    pub at: Timestamp,
    pub from: Bytes,
    pub to: Bytes,
    /// The filesystem's size then. Until that rises, a shortage is still the same one.
    pub filesystem: Bytes,
}

impl LastRequest {
    pub(crate) fn read(claim: &Claim) -> Result<Option<Self>, Note> {
        let json = claim.annotations.get(annotation::AUTO_LAST_REQUEST);
        Self::parse(json.map(String::as_str), claim)
    }

    /// A record that came along in a clone or backup is not this claim's.
    fn parse(json: Option<&str>, claim: &Claim) -> Result<Option<Self>, Note> {
        let record = json.map(serde_json::from_str::<Self>).transpose();
        let record = record.map_err(|_| {
            let key = annotation::AUTO_LAST_REQUEST;
            Note::new(
                Cause::InvalidSetting,
                format!("The claim's {key} is malformed: remove it to resume automatic growth."),
            )
        })?;
        Ok(record.filter(|record| record.claim_uid == claim.uid))
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Auto {
    /// Nothing to ask for, or nothing to add to what the report says anyway.
    Idle,
    /// The volume is nearly full, and must first get what was asked for so far, or lose its blocker.
    NotAtRest,
    /// No request, for a reason worth reporting.
    Hold(Note),
    /// The same, but only for this long.
    CoolDown(Note, Duration),
    Ask(LastRequest),
}

/// `record` is the text of `volgrow.io/auto-last-request`.
pub(crate) fn decide(
    situation: &Situation,
    found: &Assessment,
    usage: Option<Usage>,
    record: Option<&str>,
    now: Timestamp,
) -> Auto {
    let Situation {
        claim,
        volume,
        settings,
        ..
    } = situation;
    let Some(policy) = settings
        .auto
        .filter(|_| !volume.raw_block && situation.restriction.is_none())
    else {
        return Auto::Idle;
    };
    if let Some(why) = left_alone(situation, policy) {
        return Auto::Hold(Note::new(
            Cause::AutoLeftAlone,
            format!("The claim is not grown automatically: {why}."),
        ));
    }
    let current = claim.request.max(claim.capacity).max(volume.capacity);
    if current >= policy.limit {
        let message = format!(
            "The claim has reached its automatic limit of {}; raise the limit or free space.",
            policy.limit
        );
        return Auto::Hold(Note::new(Cause::AutoLimitReached, message));
    }
    let (Some(usage), Some(coverage)) = (usage, found.coverage) else {
        return Auto::Idle;
    };
    if !policy.threshold.is_crossed(usage) {
        return Auto::Idle;
    }
    if !is_at_rest(situation, found, coverage) {
        return Auto::NotAtRest;
    }

    let to = current
        .saturating_add(policy.step_from(current))
        .min(policy.limit)
        .min(room(situation, found, coverage));
    if to <= current {
        let message = format!(
            "The volume is nearly full, and its disk, volume group or filesystem has no room beyond {current}."
        );
        return Auto::Hold(Note::new(Cause::AutoNoRoom, message));
    }
    if let Some(hold) = after_last_request(record, claim, policy, usage, now) {
        return hold;
    }
    if settings.policy != Policy::Grow {
        let message = format!(
            "The volume is nearly full; volgrow would ask for {to}, but its policy is observe."
        );
        return Auto::Hold(Note::new(Cause::AutoWouldRequest, message));
    }
    Auto::Ask(LastRequest {
        claim_uid: claim.uid.clone(),
        at: now,
        from: current,
        to,
        filesystem: usage.total,
    })
}

fn left_alone(
    Situation {
        claim,
        volume,
        expand_local,
        ..
    }: &Situation,
    policy: AutoPolicy,
) -> Option<String> {
    if let Some(prefix) = claim.other_autoscaler {
        Some(format!(
            "it has another autoscaler's annotations ({prefix})"
        ))
    } else if let Some(operator) = claim.operator.as_ref().filter(|_| !policy.operator_owned) {
        Some(format!("its size is set by {operator}"))
    } else if volume.source.is_unexpandable() {
        Some("Kubernetes cannot expand in-tree iscsi and fc volumes".into())
    } else if matches!(volume.source, Source::Local { .. })
        && !(*expand_local && volume.pinned && claim.allocated.is_none())
    {
        Some("a local volume needs --expand-local, affinity to one node, and no status.allocatedResources".into())
    } else {
        None
    }
}

/// Whether the volume has all that was asked for so far, and could take more.
fn is_at_rest(situation: &Situation, found: &Assessment, coverage: Coverage) -> bool {
    let Situation {
        claim,
        volume,
        expansion,
        ..
    } = situation;
    let under_way = expansion.phase != Phase::Settled
        || claim.resize_status.is_some()
        || claim.request > claim.capacity;
    // A driver has the passphrase that the agent lacks.
    let is_drivers = |reason| reason == Reason::PassphraseNeeded && volume.source.has_driver();
    found.verdict != Verdict::Unknown
        && !under_way
        && expansion.is_honoured_by(coverage.in_use)
        && found
            .blockers
            .iter()
            .all(|blocker| is_drivers(blocker.reason))
}

/// The most that a request could bring.
fn room(situation: &Situation, found: &Assessment, coverage: Coverage) -> Bytes {
    let ceiling = found.ceiling.unwrap_or(Bytes(u64::MAX));
    match situation.volume.source {
        // Nobody grows a local disk on request, but the agent may extend a logical volume.
        Source::Local { .. } => ceiling.min(
            situation
                .extends_to(found)
                .unwrap_or_default()
                .max(coverage.base),
        ),
        _ => ceiling,
    }
}

fn after_last_request(
    record: Option<&str>,
    claim: &Claim,
    policy: AutoPolicy,
    usage: Usage,
    now: Timestamp,
) -> Option<Auto> {
    let last = match LastRequest::parse(record, claim) {
        Ok(last) => last?,
        Err(malformed) => return Some(Auto::Hold(malformed)),
    };
    if usage.total <= last.filesystem {
        let message = format!(
            "The last automatic request, for {}, brought no space; find out why, then remove {} to allow another.",
            last.to,
            annotation::AUTO_LAST_REQUEST
        );
        return Some(Auto::Hold(Note::new(Cause::AutoGainedNothing, message)));
    }
    let until = last
        .at
        .checked_add(policy.cooldown)
        .unwrap_or(Timestamp::MAX);
    let left = Duration::try_from(now.duration_until(until))
        .ok()
        .filter(|left| !left.is_zero())?;
    let message = format!(
        "The volume is nearly full, and the next automatic request must wait until {until:.0}."
    );
    Some(Auto::CoolDown(
        Note::new(Cause::AutoCoolingDown, message),
        left,
    ))
}
