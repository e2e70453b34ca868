//! `resize`.

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::json;
use volgrow_lab::model::ControllerOutcome;
use volgrow_lab::{MIB, Mode};

use crate::*;

fn labelled(ns: &Namespace, name: &str, labels: serde_json::Value) -> Claim {
    let claim = ns.claim(driverless_csi(), GIB).edit_claim(|claim| {
        claim["metadata"]["name"] = name.into();
        claim["metadata"]["labels"] = labels;
    });
    claim.create()
}

/// Runs `meanwhile` while the command asks, and then answers.
fn answering(ns: &Namespace, arguments: &str, answer: &str, meanwhile: impl FnOnce()) -> Output {
    let mut command = plane().plugin_command(&format!("{arguments} -n {}", ns.name()));
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    meanwhile();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(answer.as_bytes())
        .unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn it_asks_and_acts_only_on_the_plan_that_was_shown() {
    let ns = plane().namespace();
    let claim = unused_claim(&ns);
    let resize = format!("resize {} --by 100%", claim.name());

    expect(
        &run(&ns, &resize),
        1,
        &["1Gi 2Gi ok, with a warning", "--yes"],
    );
    expect(
        &run(&ns, format!("{resize} --dry-run=client --yes")),
        0,
        &["dry run"],
    );
    expect(
        &answering(&ns, &resize, "n\n", || ()),
        1,
        &["nothing was changed"],
    );
    assert_eq!(request_of(&claim), GIB);

    expect(
        &answering(&ns, &resize, " Yes\r\n", || {
            claim.annotate("unrelated", "change")
        }),
        0,
        &["requested 2Gi"],
    );
    expect(&run(&ns, &resize), 4, &["under way"]);
    let resize = format!("resize pvc {} --to 3Gi", claim.name());
    expect(
        &answering(&ns, &resize, "y\n", || claim.request(9 * GIB)),
        1,
        &["changed meanwhile"],
    );
    assert_eq!(request_of(&claim), 9 * GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn sizes_work_as_people_type_them() {
    let ns = plane().namespace();
    let claim = unused_claim(&ns);
    let plan = |size: &str| {
        let mut command = plane().plugin_command(&format!(
            "resize {} -n {} --dry-run -o json --to",
            claim.name(),
            ns.name()
        ));
        Output::from(command.arg(size).output().unwrap())
    };
    for (size, bytes) in [
        ("20Gi", 20 * GIB),
        ("20GiB", 20 * GIB),
        ("20 gi", 20 * GIB),
        ("20G", 20_000_000_000),
        ("1.5Ti", 1536 * GIB),
    ] {
        assert_eq!(plan(size).json()["items"][0]["to"], bytes, "{size}");
    }
    expect(&plan("20"), 2, &["did you mean 20Gi?"]);
    expect(&plan("500m"), 2, &["thousandths"]);
    expect(&plan("500Mi"), 4, &["cannot shrink"]);
    expect(&plan("1024Mi"), 0, &["nothing more to request"]);
    expect(&plan("+5Gi"), 2, &["use --by"]);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn one_failing_claim_stops_all_unless_it_is_skipped() {
    let ns = plane().namespace();
    let good = labelled(&ns, "good", json!({"app": "db"}));
    let fixed = labelled(&ns, "fixed", json!({"app": "db"}));
    let owned = labelled(
        &ns,
        "owned",
        json!({"app": "db", "strimzi.io/cluster": "orders"}),
    );
    let other = labelled(&ns, "other", json!({"app": "web"}));
    plane().patch(&fixed.class_path(), &json!({"allowVolumeExpansion": false}));
    let requests = || [&good, &fixed, &owned, &other].map(|claim| request_of(claim) / GIB);
    let resize = |flags| run(&ns, format!("resize -l app=db --to 2Gi --yes {flags}"));

    expect(
        &resize(""),
        4,
        &[
            "does not allow expansion",
            "Strimzi Kafka orders; edit that instead",
        ],
    );
    assert_eq!(requests(), [1, 1, 1, 1]);
    expect(&resize("--skip-failed"), 0, &[]);
    assert_eq!(requests(), [2, 1, 1, 1]);
    expect(&resize("--skip-failed --force"), 0, &[]);
    assert_eq!(requests(), [2, 1, 2, 1]);

    let reader = as_tenant(&ns, "get,list");
    expect(
        &run(&ns, format!("resize other --to 2Gi --yes {reader}")),
        4,
        &["cannot patch"],
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_stateful_sets_claims_must_fit_the_quota_together() {
    let ns = plane().namespace();
    let claims = ["data-db-0", "data-db-1", "data-db-old-0"]
        .map(|name| labelled(&ns, name, json!({"app": "db"})));
    let labels = json!({"app": "db"});
    let template = json!({"metadata": {"name": "data"}, "spec": claims[0].get()["spec"]});
    plane().create(&json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": ns.name(), "name": "db"},
        "spec": {
            "replicas": 0, "selector": {"matchLabels": labels}, "volumeClaimTemplates": [template],
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "none"}]}},
        },
    }));
    plane().kubectl(&[
        "-n",
        ns.name(),
        "create",
        "quota",
        "disks",
        "--hard=requests.storage=6Gi",
    ]);
    eventually("the quota's sums", || {
        plane().get(&format!(
            "/api/v1/namespaces/{}/resourcequotas/disks",
            ns.name()
        ))["status"]["used"]["requests.storage"]
            == "3Gi"
    });

    expect(
        &run(&ns, "resize sts/db --to 3Gi --yes"),
        4,
        &["the quota disks has 1Gi left"],
    );
    assert_eq!(claims.each_ref().map(request_of), [GIB; 3]);
    expect(
        &run(&ns, "resize sts db --to 2Gi --yes --wait"),
        0,
        &[
            "keeps its old size",
            "not waiting for data-db-1: no pod uses it",
        ],
    );
    assert_eq!(claims.each_ref().map(request_of), [2 * GIB, 2 * GIB, GIB]);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn it_stops_at_the_ceiling_and_waits_for_the_space_below_it() {
    let (node, ns) = (served_node(), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    node.sh(&format!(
        "umount {0}; mount -o loop,sizelimit={GIB} {1} {0}",
        volume.path,
        volume.image.path()
    ));
    let _agent = node.agent(&[]);
    let image = volume.image.path().to_owned();
    let _resizer = volume.claim.resizer_with(Mode::Recovery, move |size| {
        let file = std::fs::File::options().write(true).open(&image).unwrap();
        file.set_len(size).unwrap();
        ControllerOutcome::Done {
            size,
            node_step: true,
        }
    });
    volume.claim.wait_for_state("Ok");
    let resize = |size| {
        run(
            &ns,
            format!(
                "resize {} --to {size} --yes --wait --timeout 2m",
                volume.claim.name()
            ),
        )
    };

    expect(&resize("2Gi"), 4, &["cannot grow past 1Gi"]);
    expect(&resize("1Gi"), 0, &["requested 1Gi", "measured 1Gi"]);
    assert!(node.filesystem_size(&volume) > 900 * MIB);
}
