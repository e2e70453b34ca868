//! `volgrow.io/auto-last-request`: the record that keeps one shortage to one request.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Claim, annotation};
use crate::model::{Bytes, Finding, Rate, Reason};

/// Nodes' clocks may differ by this much before it is worth a warning.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

/// It is written in the same patch as an automatic request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LastRequest {
    pub claim_uid: String,
    pub at: Timestamp,
    pub from: Bytes,
    pub to: Bytes,
    /// The filesystem's size then. Until that rises, a shortage is still the same one.
    pub filesystem: Bytes,
    /// The rate, if that was the reason for the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<Rate>,
    /// The requests before it that count against a provider's ration, latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Timestamp>,
}

impl LastRequest {
    pub(crate) fn read(claim: &Claim) -> Result<Option<Self>, Finding> {
        let json = claim.annotations.get(annotation::AUTO_LAST_REQUEST);
        Self::parse(json.map(String::as_str), claim)
    }

    /// A record that came along in a clone or backup is not this claim's.
    pub(crate) fn parse(json: Option<&str>, claim: &Claim) -> Result<Option<Self>, Finding> {
        let record = json.map(serde_json::from_str::<Self>).transpose();
        let record = record.map_err(|_| {
            let key = annotation::AUTO_LAST_REQUEST;
            Finding::new(
                Reason::InvalidSetting,
                format!("The claim's {key} is malformed: remove it to resume automatic growth."),
            )
        })?;
        Ok(record.filter(|record| record.claim_uid == claim.uid))
    }

    #[cfg(feature = "node")]
    pub(crate) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(crate) fn is_dated_ahead(&self, now: Timestamp) -> bool {
        now.checked_add(CLOCK_SKEW).is_ok_and(|it| it < self.at)
    }
}
