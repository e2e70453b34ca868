//! The crate's features and targets.

use std::process::Command;

use serde_json::json;
use volgrow_lab::Output;

use crate::pattern::{ABSENT, assert_matches};

#[test]
fn node_is_a_default_feature_that_the_plugin_does_not_need() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let metadata = Output::from(cargo.output().unwrap()).json();
    for released in [
        json!({"features": {"default": ["node"]}}),
        json!({"targets": [{"name": "volgrow", "kind": ["lib"]}]}),
        json!({"targets": [{"name": "volgrow", "kind": ["bin"], "required-features": ["node"]}]}),
        json!({"targets": [{"name": "kubectl-volgrow", "kind": ["bin"], "required-features": ABSENT}]}),
    ] {
        let mut packages = metadata["packages"].as_array().unwrap().iter();
        let package = packages.find(|package| package["name"] == "volgrow");
        assert_matches("the package", package.unwrap(), &released);
    }
}
