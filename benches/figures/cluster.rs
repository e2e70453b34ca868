//! The same claims expanded by stock kubelet, then with volgrow installed.

use std::thread::{scope, sleep};
use std::time::Duration;

use jiff::Timestamp;
use volgrow_lab::{Claim, Cluster, CsiVolume, Disk, GIB, MIB, Mode, Namespace, Pod, eventually};

use crate::row::{Row, Runs, Target};

const RUNS: u32 = 12;
/// Kubelet syncs a pod every 60 to 90 s.
const MEAN_SYNC_PERIOD: Duration = Duration::from_secs(75);
const SLOW_DRIVER: Duration = Duration::from_secs(5);

struct Subject {
    pod: Pod,
    claim: Claim,
    volume: CsiVolume,
    disk: Disk,
}

pub fn beside_kubelet() -> Vec<Row> {
    let cluster = Cluster::start_stock();
    let ns = cluster.exclusive_namespace();
    let subjects: Vec<_> = (0..RUNS)
        .map(|n| {
            let disk = cluster
                .guest()
                .disk(320 * MIB)
                .formatted(["ext4", "xfs"][n as usize % 2]);
            let volume = cluster.csi_volume(disk.path());
            let claim = ns.claim(&volume, 320 * MIB).create();
            let pod = claim.pod().script("sleep 3600").create();
            Subject {
                pod,
                claim,
                volume,
                disk,
            }
        })
        .collect();
    for Subject { pod, .. } in &subjects {
        eventually("the pod", || pod.get()["status"]["phase"] == "Running");
    }
    sleep(Duration::from_secs(5));

    let slow_down = |delay| subjects.iter().for_each(|it| it.volume.delay_expand(delay));
    // Each pod has a period of its own, so these can wait side by side. Random moments would
    // leave the median of so few to luck.
    let stock = |delay, size| -> (Vec<_>, Vec<_>) {
        slow_down(delay);
        scope(|scope| {
            let (cluster, ns) = (&cluster, &ns);
            let runs: Vec<_> = (subjects.iter().zip(0..))
                .map(|(subject, n)| (subject, MEAN_SYNC_PERIOD * n / RUNS))
                .map(|(subject, after)| {
                    scope.spawn(move || expand(cluster, ns, subject, size, after))
                })
                .collect();
            runs.into_iter().map(|run| run.join().unwrap()).unzip()
        })
    };
    let ours = |delay, size| -> (Vec<_>, Vec<_>) {
        slow_down(delay);
        one_by_one(&cluster, &ns, &subjects, size).unzip()
    };
    let (fast_stock, slow_stock) = (stock(Duration::ZERO, 640 * MIB), stock(SLOW_DRIVER, GIB));
    cluster.helm(&[]);
    subjects
        .iter()
        .for_each(|subject| subject.claim.wait_for_state("Ok"));
    let (fast, slow) = (ours(Duration::ZERO, 1536 * MIB), ours(SLOW_DRIVER, 2 * GIB));

    let row = |name, ours, times, stock| {
        Row(
            name,
            Runs::timed(ours),
            Target::Less(times, "stock kubelet", Runs::timed(stock)),
        )
    };
    vec![
        row(
            "Pending to space usable in the pod",
            fast.0,
            763.0,
            fast_stock.0,
        ),
        row("Pending to status complete", fast.1, 67.0, fast_stock.1),
        row(
            "With a driver that takes 5 s: to space usable",
            slow.0,
            100.0,
            slow_stock.0,
        ),
        row(
            "With a driver that takes 5 s: to status complete",
            slow.1,
            1.0,
            slow_stock.1,
        ),
    ]
}

/// Expands each at a random moment.
fn one_by_one(
    cluster: &Cluster,
    ns: &Namespace,
    subjects: &[Subject],
    size: u64,
) -> impl Iterator<Item = (Duration, Duration)> {
    subjects.iter().map(move |subject| {
        let after = Duration::from_millis(fastrand::u64(..3000));
        expand(cluster, ns, subject, size, after)
    })
}

/// From the controller's last write: how long until the space was there, and until kubelet's last.
fn expand(
    cluster: &Cluster,
    ns: &Namespace,
    subject: &Subject,
    size: u64,
    after: Duration,
) -> (Duration, Duration) {
    sleep(after);
    let Subject {
        pod, claim, disk, ..
    } = subject;
    let (mount, controller) = (pod.volume_on_node(), claim.controller(Mode::Recovery));
    claim.request(size);
    controller.start();
    disk.resize(size);
    controller.raise_volume();
    // The guest's udev is still at work on the disk, which is no part of either side's time.
    sleep(Duration::from_millis(300));
    let usable = scope(|scope| {
        let usable = scope.spawn(|| {
            cluster.guest().wait_for_space(&mount, size / 5 * 4);
            Timestamp::now()
        });
        controller.mark_pending();
        usable.join().unwrap()
    });
    // Polling for the status now would take the CPU from those who work on it.
    sleep(Duration::from_secs(2));
    claim.wait_for_capacity(size);

    let mut writes = ns.audit();
    writes.retain(|write| {
        write.name == claim.name() && write.resource.ends_with("/status") && write.code == 200
    });
    let last = |by_kubelet| {
        let write = writes
            .iter()
            .rfind(|write| write.by_kubelet() == by_kubelet);
        write.unwrap().time.parse::<Timestamp>().unwrap()
    };
    let since_pending = |time: Timestamp| {
        time.duration_since(last(false))
            .try_into()
            .unwrap_or_default()
    };
    (since_pending(usable), since_pending(last(true)))
}
