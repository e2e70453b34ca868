//! Each kind of driver, with the chart's defaults and a resizer that acts by itself.

use volgrow_lab::{Claim, Expand, GIB, MIB, Namespace, Pod, Profile, Provisioned, eventually};

use crate::{cluster, expect};

const FIRST_SIZE: u64 = 256 * MIB;
/// No whole GiB, so that some controllers round it up.
const REQUEST: u64 = 900 * MIB;

/// In the order in which they must be dropped.
struct Running {
    pod: Pod,
    claim: Claim,
    volume: Provisioned,
    ns: Namespace,
}

/// A healthy volume under a writer.
fn running(profile: Profile, bytes: u64) -> Running {
    let ns = cluster().namespace();
    let volume = cluster().provision(profile, bytes);
    let claim = match profile {
        Profile::NoNodeStep => ns.claim(&volume, bytes).block(),
        _ => ns.claim(&volume, bytes),
    };
    let claim = claim.create();
    let pod = claim.writer();
    eventually("a report", || !claim.report().is_null());
    assert_eq!(cluster().agent().alerts(claim.name()), "");
    Running {
        pod,
        claim,
        volume,
        ns,
    }
}

/// Kubelet's sync is an hour away, and each call is made once, as it would be without the agent.
fn expands_promptly_and_quietly(profile: Profile) -> Running {
    let it = running(profile, FIRST_SIZE);
    let Running {
        pod,
        claim,
        volume,
        ns,
    } = &it;
    let _resizer = volume.resizer(claim);

    claim.request(REQUEST);

    claim.wait_for_capacity(REQUEST);
    let size = profile.rounded(REQUEST);
    expect::space(pod, size);
    eventually("the report", || claim.report()["inUse"] == size);
    expect::report(claim, "Ok", "CoversCapacity");
    assert_eq!(claim.report()["warnings"][0], serde_json::Value::Null);
    assert!(ns.warnings().is_empty(), "{:?}", ns.warnings());
    let others_conflicts = ns.audit().into_iter().filter(|it| {
        !it.by_agent()
            && it.resource == "persistentvolumeclaims/status"
            && it.code == 409
            && !it.user.contains("controller")
    });
    assert_eq!(others_conflicts.count(), 0);
    let controller_calls = claim
        .events()
        .into_iter()
        .filter(|it| it.reason == "Resizing");
    assert_eq!(
        (
            controller_calls.count(),
            volume.csi().calls("NodeExpandVolume")
        ),
        (1, usize::from(profile != Profile::NoNodeStep))
    );
    assert_eq!(cluster().agent().alerts(claim.name()), "");
    it
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_cloud_disk_that_is_rounded_up() {
    let it = expands_promptly_and_quietly(Profile::CloudDisk);
    expect::grown_by_the_agent(&it.claim, GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_cloud_disk_that_its_driver_never_rescans() {
    let it = expands_promptly_and_quietly(Profile::StaleDisk);
    expect::grown_by_the_agent(&it.claim, REQUEST);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_slow_and_strict_driver() {
    let it = expands_promptly_and_quietly(Profile::SlowAndStrict);
    expect::grown_by_the_agent(&it.claim, REQUEST);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_raw_disk_with_no_node_step() {
    let it = expands_promptly_and_quietly(Profile::NoNodeStep);
    expect::event(&it.claim, "ShortfallHealed");
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_node_local_pool_and_then_a_driver_that_leaves_its_logical_volume_short() {
    let Running { claim, volume, .. } = &expands_promptly_and_quietly(Profile::NodeLocalPool);
    volume.csi().on_expand(Expand::GrowTool);
    let _resizer = volume.resizer(claim);

    claim.request(2 * GIB);

    let message = expect::report(claim, "Blocked", "LogicalVolumeTooSmall");
    assert!(
        message.contains("CSI driver") && message.contains("lvextend"),
        "{message}"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_san_whose_multipathd_is_out_of_the_agents_reach() {
    let it = expands_promptly_and_quietly(Profile::San);
    assert_eq!(
        it.claim.report()["blockers"][0]["reason"],
        "MultipathdUnreachable"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn luks2_with_its_secret() {
    expands_promptly_and_quietly(Profile::Encrypted { secret: true });
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn luks2_without_its_secret_is_blocked_with_a_remedy_that_works() {
    let Running {
        pod, claim, volume, ..
    } = &running(Profile::Encrypted { secret: false }, FIRST_SIZE);
    let _resizer = volume.resizer(claim);

    claim.request(REQUEST);

    let message = expect::report(claim, "Blocked", "PassphraseNeeded");
    assert_eq!(claim.capacity(), REQUEST);
    assert!(message.contains("nodeExpandSecretRef"), "{message}");
    assert!(
        cluster()
            .agent()
            .alerts(claim.name())
            .contains("VolgrowVolumeBlocked")
    );
    let command = message.split('`').nth(1).expect("a command");
    (cluster().guest()).sh(format!("echo {} | {command}", volgrow_lab::PASSPHRASE));
    expect::space(pod, REQUEST);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_btrfs_subvolume_on_a_loop_file() {
    expands_promptly_and_quietly(Profile::Subvolume);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_directory_of_the_volumes_own_filesystem() {
    let it = expands_promptly_and_quietly(Profile::Subdirectory);
    expect::grown_by_the_agent(&it.claim, REQUEST);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_directory_of_a_drivers_pool_is_not_grown_even_if_it_asks_for_the_pools_size() {
    let ns = cluster().namespace();
    let volume = cluster().provision(Profile::Subdirectory, FIRST_SIZE);
    volume.disk().resize(GIB);
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    expect::warning(&claim, "SharedFilesystem");

    claim.expand(GIB, volgrow_lab::Mode::Recovery);

    expect::report(&claim, "Waiting", "SharedFilesystem");
    expect::no_nudge(&ns, &claim);
    assert!(pod.size() < FIRST_SIZE);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_directory_that_declares_more_than_the_nodes_disk() {
    let it = running(Profile::Directory, 100 * GIB);
    expect::report(&it.claim, "Short", "SharedFilesystem");
    assert!(it.ns.warnings().is_empty(), "{:?}", it.ns.warnings());
}
