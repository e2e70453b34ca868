//! What a kubectl user takes for granted.

use serde_json::json;
use volgrow_lab::volgrow_binary;

use crate::*;

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn claims_are_selected_and_printed_as_kubectl_does() {
    let (ns, label) = (plane().namespace(), unique("team"));
    let sibling = ns.sibling();
    let [here, there] = [&ns, &sibling].map(unused_claim);
    for claim in [&here, &there] {
        plane().patch(
            &claim.path(),
            &json!({"metadata": {"labels": {"team": label}}}),
        );
    }
    let everywhere = plane().plugin(&format!("status -A -l team={label} -o wide --context lab"));
    let row = format!("{} {} - 1Gi", sibling.name(), there.name());
    expect(
        &everywhere,
        0,
        &["NAMESPACE CLAIM", "CEILING MESSAGE", here.name(), &row],
    );
    assert_eq!(everywhere.stdout.lines().count(), 3);

    let parsed: serde_json::Value =
        serde_saphyr::from_str(&run(&ns, "status -o YAML").stdout).unwrap();
    assert_eq!(parsed, run(&ns, "status -o json").json());
    assert_eq!(
        run(&ns, "status -l team=none -o json").json(),
        json!({"items": []})
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_mistake_gets_one_line_that_names_it() {
    let ns = plane().namespace();
    for (arguments, status, cause) in [
        (
            "explain absent",
            1,
            "the claim absent does not exist in the namespace test-",
        ),
        (
            "wait sts/absent",
            1,
            "the StatefulSet absent does not exist",
        ),
        ("resize -l a=b --to 1Gi", 1, "no claim matches"),
        ("status -l =b", 1, "is not a label selector"),
        ("status --context absent", 1, "absent"),
        ("status --kubeconfig /absent", 1, "/absent"),
        ("resize --to 1Gi", 2, "required"),
        ("resize --selector= --to 1Gi", 2, "every claim"),
        ("resize a --to 1Gi --by 5%", 2, "cannot be used with"),
        ("wait a --timeout 5", 2, "with its unit"),
        ("explain prod/a", 2, "-n"),
        ("status -A a", 2, "status [-l SELECTOR] [-A]"),
        ("status --sort-by size", 2, "full-in"),
        ("status --as=", 2, "write a name"),
        ("status --as-group admins", 1, "add --as"),
        ("status --request-timeout soon", 2, "with its unit"),
        ("resize --class= --to 1Gi", 2, "a name has"),
        ("doctor -o name", 2, "invalid value"),
    ] {
        let output = run(&ns, arguments);
        expect(&output, status, &[cause]);
        assert!(
            status == 2 || output.stderr.lines().count() == 1,
            "{output}"
        );
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn colour_is_only_for_a_terminal_that_wants_it() {
    let ns = plane().namespace();
    let _claim = unused_claim(&ns);
    let on_a_terminal = |variables: &str| {
        let kubectl = plane().wrappers().join("kubectl");
        let line = format!(
            "env -u NO_COLOR -u CLICOLOR TERM=xterm {variables} {} volgrow status -n {}",
            kubectl.display(),
            ns.name()
        );
        let mut script = plane().command("script");
        let output = Output::from(script.args(["-qec", &line, "/dev/null"]).output().unwrap());
        expect(&output, 0, &["Unmeasured"]);
        output.stdout.contains('\u{1b}')
    };
    assert!(on_a_terminal(""));
    assert!(!on_a_terminal("NO_COLOR=1"));
    assert!(!run(&ns, "status").stdout.contains('\u{1b}'));
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn kubectls_own_completion_reaches_commands_flags_and_claims() {
    let ns = plane().namespace();
    let claim = unused_claim(&ns);
    let links = tempfile::tempdir().unwrap();
    for name in ["kubectl-volgrow", "kubectl_complete-volgrow"] {
        std::os::unix::fs::symlink(
            volgrow_binary().with_file_name("kubectl-volgrow"),
            links.path().join(name),
        )
        .unwrap();
    }
    let complete = |line: &str| {
        let mut kubectl = plane().kubectl_command();
        kubectl.env("PATH", format!("{}:/usr/bin:/bin", links.path().display()));
        let output = kubectl
            .args(["__complete", "volgrow"])
            .args(line.split(' '))
            .output();
        Output::from(output.unwrap()).stdout
    };
    assert_eq!(complete("ex"), "explain\n:4\n");
    assert_eq!(complete("resize --sk"), "--skip-failed\n:4\n");
    assert_eq!(complete("status -o y"), "yaml\n:4\n");
    for line in ["--kubeconfig ", "resize --resume ", "resize --save-to "] {
        assert_eq!(complete(line), ":0\n", "{line}");
    }
    let other = links.path().join("config");
    std::fs::write(&other, "contexts: [{name: elsewhere}]").unwrap();
    assert_eq!(
        complete(&format!("--kubeconfig {} --context ", other.display())),
        "elsewhere\n:4\n"
    );
    assert_eq!(
        complete(&format!("explain -n {} ", ns.name())),
        format!("{}\n:4\n", claim.name())
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn claims_are_filtered_by_node_and_class_and_printed_for_scripts() {
    let (node, ns) = (served_node(), plane().namespace());
    let [used, other] = [(); 2].map(|()| unused_claim(&ns));
    let _pod = node.pod(&used);
    let class = other.get()["spec"]["storageClassName"]
        .as_str()
        .unwrap()
        .to_owned();
    let name = |claim: &Claim| format!("persistentvolumeclaim/{}\n", claim.name());
    for (arguments, printed) in [
        (
            format!("status -A --node {} -o name", node.name.to_uppercase()),
            name(&used),
        ),
        (format!("status --class {class} -o NAME"), name(&other)),
        (
            format!("status --class {class} --node {} -o name", node.name),
            String::new(),
        ),
        (
            format!("resize --class {class} --to 2Gi --yes -o name"),
            name(&other),
        ),
    ] {
        assert_eq!(run(&ns, &arguments).stdout, printed, "{arguments}");
    }
    assert_eq!([&used, &other].map(request_of), [GIB, 2 * GIB]);
    let table = run(&ns, "status --no-headers").stdout;
    assert!(
        table.lines().count() == 2 && table.starts_with("test-"),
        "{table}"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn it_acts_as_another_user_and_gives_up_on_a_silent_server() {
    let ns = plane().namespace();
    expect(&run(&ns, "status --as nobody"), 1, &["forbidden", "nobody"]);
    expect(
        &run(
            &ns,
            "status --as nobody --as-group a --as-group system:masters",
        ),
        0,
        &["no claim"],
    );
    expect(&run(&ns, "status --request-timeout 0"), 0, &["no claim"]);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = tempfile::NamedTempFile::new().unwrap();
    let server = format!("http://{}", silent.local_addr().unwrap());
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}], "current-context": "a",
    });
    std::fs::write(&config, kubeconfig.to_string()).unwrap();
    let mut plugin = std::process::Command::new(volgrow_binary().with_file_name("kubectl-volgrow"));
    plugin.env_clear().env("KUBECONFIG", config.path());
    let output = plugin
        .args(["status", "--request-timeout=1"])
        .output()
        .unwrap();
    expect(&output.into(), 1, &["no answer within 1s"]);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_stateful_sets_name_or_a_mistyped_namespace_gets_a_hint() {
    let ns = plane().namespace();
    let labels = json!({"app": "db"});
    plane().create(&json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": ns.name(), "name": "db"},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "none"}]},
        }},
    }));
    expect(&run(&ns, "status db"), 1, &["write sts/db"]);
    for (command, status) in [
        ("status", 0),
        ("status db", 1),
        ("explain sts/db", 1),
        ("wait -l a=b", 1),
    ] {
        expect(
            &plane().plugin(&format!("{command} -n prdo")),
            status,
            &["no such namespace as prdo"],
        );
    }
}
