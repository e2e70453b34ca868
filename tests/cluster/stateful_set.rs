//! Three replicas grow under their writers, by command and by annotation.

use std::sync::Arc;

use volgrow_lab::{Claim, GIB, MIB, Mode, Pod, eventually};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn three_replicas_grow_both_ways_with_no_failed_write() {
    let ns = cluster().namespace();
    let (set, ordinals) = (ns.stateful_set(3, 64 * MIB), [0, 1, 2]);
    let disks = ordinals.map(|_| {
        Arc::new(
            cluster()
                .guest()
                .new_disk(64 * MIB)
                .plug()
                .formatted("ext4"),
        )
    });
    let volumes = disks.each_ref().map(|it| cluster().csi_volume(it.path()));
    let claims = ordinals.map(|n| set.provide(n, &volumes[n as usize]));
    set.create();
    claims.iter().for_each(Claim::wait_until_bound);
    let pods = ordinals.map(|n| set.pod(n));
    pods.iter().for_each(Pod::wait_until_writing);
    let _resizers = [0, 1, 2].map(|n| claims[n].resizer(Mode::Recovery, &disks[n]));
    let grows = |arguments: &str, size| {
        let output = cluster().plugin(&format!("{arguments} --timeout 3m -n {}", ns.name()));
        assert!(output.success(), "{output}");
        for (claim, pod) in claims.iter().zip(&pods) {
            claim.wait_for_capacity(size);
            expect::space(pod, size);
            assert_eq!(pod.get()["metadata"]["uid"], pod.uid());
        }
    };

    grows(
        "resize sts/db --to 256Mi --update-template --yes --wait",
        256 * MIB,
    );
    assert_eq!(set.template_size(), 256 * MIB);

    set.annotate_class("volgrow.io/statefulset-limit", "1Gi");
    eventually("the agent to know the limit", || {
        (claims.iter()).all(|claim| claim.report()["statefulSetLimit"] == GIB)
    });
    set.annotate("size.volgrow.io/data", "512Mi");
    grows("wait sts/db", 512 * MIB);
    assert_eq!(set.template_size(), 256 * MIB);
    // Otherwise it would make its pods again while their disks are being taken away.
    cluster().delete(&format!("{}?propagationPolicy=Orphan", set.path()));
}
