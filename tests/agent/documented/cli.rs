//! The JSON and the exit codes of `volgrow check` and `volgrow grow`, on a real XFS.

use serde_json::{Value, json};
use volgrow_lab::pattern::{ABSENT, TEXT, assert_matches};
use volgrow_lab::{GIB, volgrow_binary};

use super::scenarios::{SMALL, Stage};

/// Runs a script in which `volgrow` answers in JSON, and checks its exit code and its answer.
#[track_caller]
fn expect(stage: &Stage, script: &str, status: i32, pattern: &Value) {
    let program = volgrow_binary();
    let function = format!("volgrow() {{ {program:?} \"$@\" -o json && echo 0 || echo $?; }}");
    let output = stage.node.sh(&format!("{function}; {script}"));
    let (answer, code) = output.rsplit_once('\n').unwrap();
    assert_eq!(code, status.to_string(), "{script}\n{answer}");
    assert_matches(script, &serde_json::from_str(answer).unwrap(), pattern);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_volume_with_room_is_planned_then_grown() {
    let stage = Stage::new();
    let volume = stage.mount(stage.claim(GIB), SMALL, GIB);
    let (path, device) = (&volume.path, &volume.device);
    let (mount_point, name) = (
        format!("{}/{path}", stage.node.root),
        &device["/dev/".len()..],
    );
    let layers = |bytes: u64, could_reach: Value| {
        json!([
            {"kind": "xfs", "name": mount_point, "depth": 0, "bytes": bytes, "couldReach": could_reach, "base": ABSENT},
            {"kind": "loop", "name": name, "depth": 1, "bytes": bytes, "couldReach": could_reach, "base": ABSENT},
            {"kind": "file", "name": volume.image.path(), "depth": 2, "bytes": GIB, "couldReach": ABSENT, "base": true},
        ])
    };
    let steps = json!([
        {"kind": "loop", "name": name, "from": SMALL, "to": GIB},
        {"kind": "xfs", "name": mount_point, "from": SMALL, "to": GIB},
    ]);
    let plan = json!({
        "verdict": "grow", "reason": null, "message": TEXT,
        "layers": layers(SMALL, GIB.into()), "steps": steps, "obstacle": null,
        "coverage": {"baseKind": "file", "base": GIB, "inUse": SMALL},
        "ceiling": null, "blockers": [], "warnings": [],
    });
    let grown = json!({
        "verdict": "at-max", "reason": null, "message": TEXT,
        "layers": layers(GIB, ABSENT.into()), "steps": [], "obstacle": null,
        "coverage": {"baseKind": "file", "base": GIB, "inUse": GIB},
        "before": layers(SMALL, GIB.into()), "grown": steps, "failure": null,
    });
    let at_max = json!({"verdict": "at-max", "steps": []});
    let too_small = json!({
        "verdict": "blocked", "reason": "DeviceTooSmall",
        "obstacle": {"reason": "DeviceTooSmall", "message": TEXT},
    });

    for (script, status, answer) in [
        (format!("volgrow check {path}"), 3, &plan),
        (format!("volgrow check {device}"), 3, &plan),
        (format!("volgrow grow {path} --dry-run"), 0, &plan),
        (format!("VOLGROW_DRY_RUN=1 volgrow grow {path}"), 0, &plan),
        (format!("volgrow grow {path}"), 0, &grown),
        (format!("volgrow check {path}"), 0, &at_max),
        (format!("volgrow check {path} --to 1Gi"), 0, &at_max),
        (format!("volgrow check {path} --to 2Gi"), 4, &too_small),
        (format!("volgrow grow {path} --to 2Gi"), 4, &too_small),
    ] {
        expect(&stage, &script, status, answer);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_blocked_volume_has_its_blocker_and_ceiling() {
    let stage = Stage::new();
    let volume = stage.arrange("blocked");
    let blocked = json!({
        "verdict": "blocked", "reason": "LoopSizeLimit", "steps": [], "ceiling": SMALL,
        "blockers": [{"reason": "LoopSizeLimit", "message": TEXT}],
    });
    for command in ["check", "grow"] {
        expect(
            &stage,
            &format!("volgrow {command} {} --to 1Gi", volume.path),
            4,
            &blocked,
        );
    }
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn an_unmounted_device_is_raw_unless_it_is_taken_offline() {
    let stage = Stage::new();
    let image = stage.xfs(SMALL);
    image.resize(GIB);
    let attach = format!(
        "device=$(losetup --find --show {}); trap 'losetup -d $device' EXIT",
        image.path()
    );
    for (command, status, answer) in [
        (
            "check $device",
            0,
            json!({"layers": [{"kind": "loop", "depth": 0, "bytes": GIB}]}),
        ),
        (
            "check $device --offline",
            3,
            json!({"steps": [{"kind": "xfs", "to": GIB}]}),
        ),
        (
            "grow $device --offline",
            0,
            json!({"grown": [{"kind": "xfs", "to": GIB}]}),
        ),
    ] {
        expect(
            &stage,
            &format!("{attach}; volgrow {command}"),
            status,
            &answer,
        );
    }

    let mounted = stage.arrange("covered");
    let in_use = json!({"verdict": "blocked", "reason": "DeviceInUse"});
    expect(
        &stage,
        &format!("volgrow grow {} --offline", mounted.device),
        4,
        &in_use,
    );
}
