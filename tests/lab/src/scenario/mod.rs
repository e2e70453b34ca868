//! What a cluster test is made of: a namespace, claims, pods, and the controller's half of an expansion.

mod claim;
mod controller;
mod namespace;
mod passes;
mod pod;
mod provisioner;
mod resizer;
mod source;
mod stateful_set;

use serde_json::{Value, json};

pub use claim::{Claim, ClaimBuilder};
pub use controller::{Controller, Failure, Mode};
pub use namespace::{Event, Namespace};
pub use pod::{Pod, PodBuilder};
pub use resizer::Resizer;
pub use source::Source;
pub use stateful_set::StatefulSet;

/// A size as Kubernetes spells it.
pub fn quantity(bytes: u64) -> String {
    if bytes.is_multiple_of(1024) {
        format!("{}Ki", bytes / 1024)
    } else {
        bytes.to_string()
    }
}

/// The bytes in a quantity that the API server returned, which is a whole number and a suffix.
pub fn bytes_of(quantity: &Value) -> Option<u64> {
    let text = quantity.as_str()?;
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let base: u64 = if suffix.ends_with('i') { 1024 } else { 1000 };
    let power = match suffix.chars().next() {
        Some(prefix) => "KMGTPE".find(prefix.to_ascii_uppercase())? + 1,
        None => 0,
    };
    number
        .parse::<u64>()
        .ok()?
        .checked_mul(base.pow(power as u32))
}

fn storage_class(name: &str, provisioner: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "allowVolumeExpansion": true,
    })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}
