//! What the plan says of the StatefulSet.

use serde::Serialize;

use crate::model::{Bytes, printable};
use crate::plugin::commands::resize::plan::Outcome;
use crate::plugin::output::{paragraph, remarks, size};

#[derive(Debug, Serialize)]
pub(crate) struct TemplatePlan {
    pub namespace: String,
    pub name: String,
    pub template: String,
    pub from: Option<Bytes>,
    pub to: Bytes,
    pub outcome: Outcome,
    pub steps: Vec<String>,
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
}

impl TemplatePlan {
    pub(crate) fn fail(&mut self, why: impl AsRef<str>) {
        self.outcome = Outcome::Failed;
        self.failures.push(printable(why.as_ref()));
    }

    pub(crate) fn describe(&self) -> String {
        let Self {
            namespace,
            name,
            template,
            to,
            ..
        } = self;
        let change = match self.outcome {
            Outcome::Unchanged => format!("has {to} already"),
            _ => format!("from {} to {to}", size(self.from)),
        };
        let title = paragraph(
            "",
            &format!("StatefulSet {namespace}/{name}, template {template}: {change}"),
        );
        let steps = (1..)
            .zip(&self.steps)
            .map(|(n, step): (u8, _)| paragraph(&format!("  {n}. "), step));
        let remarks = remarks(&self.failures, &self.warnings);
        let lines = [title].into_iter().chain(steps).chain(remarks);
        lines.collect::<Vec<_>>().join("\n")
    }
}
