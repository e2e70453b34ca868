//! Commands, flags and environment variables of both programs.
//!
//! No command here has a volume or a cluster to work on. So one that is understood ends with the
//! exit code for an error, and one that is not with the code for bad usage.

use std::process::Command;

use serde_json::json;
use volgrow_lab::Output;
use volgrow_lab::pattern::{TEXT, assert_matches};

const UNDERSTOOD: i32 = 1;
const BAD_USAGE: i32 = 2;

const CHECK: &str = "volgrow check /nonexistent";
const GROW: &str = "volgrow grow /nonexistent";
const AGENT: &str = "NODE_NAME=a VOLGROW_KUBELET_ROOT=/nonexistent volgrow agent";
const STATUS: &str = "kubectl-volgrow status";
const EXPLAIN: &str = "kubectl-volgrow explain data";
const RESIZE: &str = "kubectl-volgrow resize data --to=2Gi";
const WAIT: &str = "kubectl-volgrow wait data";
const DOCTOR: &str = "kubectl-volgrow doctor";
const CLEANUP: &str = "kubectl-volgrow cleanup";

const ENGINE: &[&str] = &[CHECK, GROW];
const VOLGROW: &[&str] = &[CHECK, GROW, AGENT];
const PLUGIN: &[&str] = &[STATUS, EXPLAIN, RESIZE, WAIT, DOCTOR, CLEANUP];

/// A switch: the commands that have it, its spellings, and its variable.
#[rustfmt::skip]
const SWITCHES: &[(&[&str], &str, Option<&str>)] = &[
    (ENGINE,             "--grow-partition",    Some("VOLGROW_GROW_PARTITION")),
    (ENGINE,             "--offline",           None),
    (&[GROW],            "--dry-run",           Some("VOLGROW_DRY_RUN")),
    (VOLGROW,            "--assume-backports",  Some("VOLGROW_ASSUME_BACKPORTS")),
    (&[AGENT],           "--no-nudge",          Some("VOLGROW_NO_NUDGE")),
    (&[AGENT],           "--expand-local",      Some("VOLGROW_EXPAND_LOCAL")),
    (&[AGENT],           "--auto-grow",         Some("VOLGROW_AUTO_GROW")),
    (&[STATUS, CLEANUP], "-A --all-namespaces", None),
    (&[STATUS],          "--problems",          None),
    (&[STATUS],          "-w --watch",          None),
    (&[RESIZE, CLEANUP], "--dry-run",           None),
    (&[RESIZE],          "-y --yes",            None),
    (&[RESIZE],          "--skip-failed",       None),
    (&[RESIZE],          "--force",             None),
    (&[RESIZE],          "-w --wait",           None),
];

/// An option: the same, then its default and values that it accepts.
#[rustfmt::skip]
const OPTIONS: &[(&[&str], &str, Option<&str>, Option<&str>, &str)] = &[
    (VOLGROW,  "--log-format",     Some("VOLGROW_LOG_FORMAT"),     Some("text"),             "text json JSON"),
    (VOLGROW,  "--log-level",      Some("VOLGROW_LOG_LEVEL"),      None,                     "off error warn info debug trace"),
    (VOLGROW,  "--host-root",      Some("VOLGROW_HOST_ROOT"),      None,                     "/"),
    (ENGINE,   "--to",             None,                           None,                     "20Gi 20GiB 20gb 1.5Ti"),
    (ENGINE,   "-o --output",      Some("VOLGROW_OUTPUT"),         Some("text"),             "text json JSON"),
    (&[AGENT], "--node-name",      Some("NODE_NAME"),              None,                     "node-1.example Node-1"),
    (&[AGENT], "--kubelet-root",   Some("VOLGROW_KUBELET_ROOT"),   Some("/var/lib/kubelet"), "/nonexistent/other"),
    (&[AGENT], "--listen",         Some("VOLGROW_LISTEN"),         Some("0.0.0.0:9808"),     "127.0.0.1:0 [::1]:0"),
    (&[AGENT], "--policy",         Some("VOLGROW_POLICY"),         Some("grow"),             "grow observe ignore IGNORE"),
    (&[AGENT], "--default-policy", Some("VOLGROW_DEFAULT_POLICY"), Some("grow"),             "grow observe ignore IGNORE"),
    (PLUGIN,   "-n --namespace",   None,                           None,                     "prod"),
    (PLUGIN,   "--context",        None,                           None,                     "prod"),
    (PLUGIN,   "--kubeconfig",     None,                           None,                     "/nonexistent/other"),
    (&[STATUS],       "-l --selector", None, None,        "app=db app!=db,tier"),
    (&[RESIZE, WAIT], "--timeout",     None, Some("10m"), "0 90s 5m 1h"),
    (&[STATUS, EXPLAIN, RESIZE, DOCTOR], "-o --output", None, Some("text"), "text wide json yaml JSON"),
];

/// Runs a line as a shell would: leading `NAME=value` words are the whole environment.
fn run(line: &str) -> Output {
    let words: Vec<_> = line.split_whitespace().collect();
    let program = words.iter().position(|word| !word.contains('=')).unwrap();
    let mut command = Command::new(match words[program] {
        "volgrow" => env!("CARGO_BIN_EXE_volgrow"),
        _ => env!("CARGO_BIN_EXE_kubectl-volgrow"),
    });
    command.env_clear().env("KUBECONFIG", "/nonexistent");
    command.envs(
        words[..program]
            .iter()
            .filter_map(|word| word.split_once('=')),
    );
    command.args(&words[program + 1..]).output().unwrap().into()
}

#[track_caller]
fn assert_exits(line: &str, status: i32) {
    let output = run(line);
    assert_eq!(output.status, status, "{line}: {output}");
}

/// Sets a variable, overriding any that the command sets.
fn with_variable(command: &str, variable: &str, value: &str) -> String {
    command.replacen("volgrow ", &format!("{variable}={value} volgrow "), 1)
}

/// What `--help` says of a flag, on one line.
fn help_for(command: &str, spellings: &str) -> String {
    let help = run(&format!("{command} --help")).stdout;
    let mut entries: Vec<String> = vec![String::new()];
    for line in help.lines() {
        if line.starts_with("  -") || line.starts_with("      --") {
            entries.push(String::new());
        }
        let words = line.split_whitespace().map(|word| format!("{word} "));
        entries.last_mut().unwrap().extend(words);
    }
    let long = format!("{} ", spellings.rsplit(' ').next().unwrap());
    let names_it = |entry: &String| entry.split_inclusive(' ').take(2).any(|word| word == long);
    let entry = entries.into_iter().find(names_it);
    entry.unwrap_or_else(|| panic!("{command} does not offer {long}\n{help}"))
}

#[test]
fn every_switch_is_understood() {
    for &(commands, spellings, variable) in SWITCHES {
        for command in commands {
            for flag in spellings.split(' ') {
                assert_exits(&format!("{command} {flag}"), UNDERSTOOD);
            }
            if let Some(variable) = variable {
                for value in ["true", "false", "1", "0", "Yes", "no", "on", "off"] {
                    assert_exits(&with_variable(command, variable, value), UNDERSTOOD);
                }
                // A variable that was not read could not be refused.
                assert_exits(&with_variable(command, variable, "perhaps"), BAD_USAGE);
            }
        }
    }
}

#[test]
fn every_option_keeps_its_values_variable_and_default() {
    for &(commands, spellings, variable, default, values) in OPTIONS {
        for command in commands {
            for value in values.split(' ') {
                for flag in spellings.split(' ') {
                    assert_exits(&format!("{command} {flag} {value}"), UNDERSTOOD);
                }
                if let Some(variable) = variable {
                    assert_exits(&with_variable(command, variable, value), UNDERSTOOD);
                }
            }
            let help = help_for(command, spellings);
            let variable = variable.map(|name| format!("[env: {name}="));
            let default = default.map(|value| format!("[default: {value}]"));
            for note in variable.iter().chain(&default) {
                assert!(help.contains(note), "{command}: no {note} in {help}");
            }
        }
    }
}

#[test]
fn whole_command_lines_keep_their_exit_codes() {
    for (line, status) in [
        ("volgrow --help", 0),
        ("volgrow -h", 0),
        ("volgrow help grow", 0),
        ("volgrow --version", 0),
        ("volgrow -V", 0),
        ("volgrow --log-level=off check /nonexistent", UNDERSTOOD),
        ("volgrow check", BAD_USAGE),
        ("volgrow check /nonexistent --to 20", BAD_USAGE),
        ("volgrow agent --kubelet-root=/nonexistent", BAD_USAGE),
        ("kubectl-volgrow --help", 0),
        ("kubectl-volgrow -h", 0),
        ("kubectl-volgrow help wait", 0),
        ("kubectl-volgrow --version", 0),
        ("kubectl-volgrow -V", 0),
        ("kubectl-volgrow -n prod status a pvc/b sts/c", UNDERSTOOD),
        ("kubectl-volgrow explain a pvc/b sts/c", UNDERSTOOD),
        ("kubectl-volgrow wait a pvc/b sts/c", UNDERSTOOD),
        ("kubectl-volgrow wait -A -l a=b", UNDERSTOOD),
        (
            "kubectl-volgrow wait --all-namespaces --selector a=b",
            UNDERSTOOD,
        ),
        ("kubectl-volgrow resize a pvc/b sts/c --by 20%", UNDERSTOOD),
        ("kubectl-volgrow resize -A -l a=b --by 5Gi", UNDERSTOOD),
        (
            "kubectl-volgrow resize --all-namespaces --selector a=b --to 5Gi",
            UNDERSTOOD,
        ),
        (
            "kubectl-volgrow resize a --to 5Gi --dry-run=client",
            UNDERSTOOD,
        ),
        ("kubectl-volgrow cleanup --dry-run=server", UNDERSTOOD),
        ("kubectl-volgrow cleanup --dry-run=none", UNDERSTOOD),
        ("kubectl-volgrow resize a", BAD_USAGE),
        ("kubectl-volgrow resize a --to 20", BAD_USAGE),
        ("kubectl-volgrow resize a --to 5Gi --by 5Gi", BAD_USAGE),
    ] {
        assert_exits(line, status);
    }
}

#[test]
fn a_volume_that_is_not_found_is_unknown() {
    let released =
        json!({"verdict": "unknown", "reason": "NotAVolume", "message": TEXT, "layers": []});
    for command in ENGINE {
        let output = run(&format!("VOLGROW_OUTPUT=json {command}"));
        assert_matches(command, &output.json(), &released);
    }
}

#[test]
fn a_link_to_the_plugin_completes_for_kubectl() {
    let directory = tempfile::tempdir().unwrap();
    let link = directory.path().join("kubectl_complete-volgrow");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kubectl-volgrow"), &link).unwrap();
    let output = Output::from(Command::new(link).env_clear().arg("doct").output().unwrap());
    assert!(output.stdout.starts_with("doctor"), "{output}");
    assert!(output.stdout.ends_with(":4\n"), "{output}");
}

/// The lab's scenarios show the meaning of the other codes. These take a fault or a long wait.
#[test]
fn the_agent_still_has_the_codes_that_no_scenario_shows() {
    let program = std::fs::read(env!("CARGO_BIN_EXE_volgrow")).unwrap();
    let program = String::from_utf8_lossy(&program);
    for code in [
        "GrowthRunning",
        "MeasurementStuck",
        "CapacityRefused",
        "NudgeRefused",
    ] {
        assert!(program.contains(code), "{code}");
    }
}
