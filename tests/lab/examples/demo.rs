//! The program behind `scripts/demo`.

use std::time::{Duration, Instant};

use volgrow_lab::{Bus, Claim, Cluster, Disk, GIB, MIB, Mode, Namespace, Pod};

const BEFORE: u64 = GIB;
const AFTER: u64 = 5 * GIB;
const HEALED: u64 = 20 * GIB;

/// In the order in which they must be dropped.
struct Volume {
    title: &'static str,
    pod: Pod,
    claim: Claim,
    disk: Disk,
}

struct Growth {
    before: u64,
    after: u64,
    usable: Duration,
    complete: Duration,
}

fn main() {
    let cluster = step(
        "Starting etcd, the control plane, and a node in QEMU (about 30 s)",
        Cluster::stock,
    );
    step("Installing volgrow from deploy/chart", || cluster.helm(&[]));
    let ns = cluster.namespace();
    let volumes = step(
        "Starting three pods that write and sync continuously",
        || start_writers(cluster, &ns),
    );

    let growths = volumes.each_ref().map(grow);

    println!(
        "\n{:<10}{:>10}{:>10}{:>11}{:>13}{:>10}{:>8}{:>8}",
        "volume", "before", "after", "usable in", "PVC done in", "restarts", "writes", "failed"
    );
    for (Volume { title, pod, .. }, growth) in volumes.iter().zip(growths) {
        let writes = pod.writes();
        println!(
            "{title:<10}{:>10}{:>10}{:>9.2} s{:>11.2} s{:>10}{:>8}{:>8}",
            mebibytes(growth.before),
            mebibytes(growth.after),
            growth.usable.as_secs_f64(),
            growth.complete.as_secs_f64(),
            pod.restarts(),
            writes.done,
            writes.failed,
        );
        pod.assert_undisturbed();
    }
    println!(
        "\nSizes are as each pod sees them. Times count from the claim being marked pending, on an"
    );
    println!("emulated node whose pods look five times a second.");

    heal(cluster, &ns, &volumes[0]);

    if std::env::args().any(|argument| argument == "--keep") {
        keep(cluster, &ns);
    }
}

fn start_writers(cluster: &Cluster, ns: &Namespace) -> [Volume; 3] {
    let kinds = [
        ("ext4", Some("ext4")),
        ("XFS", Some("xfs")),
        ("raw block", None),
    ];
    let volumes = kinds.map(|(title, filesystem)| {
        // As on most SCSI buses, nothing tells the node when such a disk grows.
        let mut disk = cluster.guest().new_disk(BEFORE).bus(Bus::Scsi).plug();
        let mut claim = ns.claim(&cluster.csi_volume(disk.path()), BEFORE);
        match filesystem {
            Some(name) => disk = disk.formatted(name),
            None => claim = claim.block(),
        }
        let claim = claim.create();
        Volume {
            title,
            pod: claim.pod().create(),
            claim,
            disk,
        }
    });
    for Volume {
        title, pod, claim, ..
    } in &volumes
    {
        pod.wait_until_writing();
        claim.wait_for_state("Ok");
        println!("    {title}: the pod has {}", mebibytes(pod.size()));
    }
    volumes
}

fn grow(
    Volume {
        title,
        pod,
        claim,
        disk,
    }: &Volume,
) -> Growth {
    println!(
        "==> {title}: requesting {} GiB; the controller grows the disk and marks the claim pending",
        AFTER / GIB
    );
    let before = pod.size();
    let controller = claim.controller(Mode::Recovery);
    claim.request(AFTER);
    controller.start();
    disk.resize(AFTER);
    controller.raise_volume();
    let start = Instant::now();
    controller.mark_pending();

    // A filesystem keeps a few percent for itself.
    let after = pod.wait_for_size(AFTER / 10 * 9);
    let usable = start.elapsed();
    println!("    the pod has {}", mebibytes(after));
    claim.wait_for_capacity(AFTER);
    let complete = start.elapsed();
    println!("    kubelet has completed the claim");
    claim.wait_for_state("Ok");
    for (key, value) in claim.get()["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten()
    {
        if key.starts_with("volgrow.io/") {
            println!("    {key}: {}", value.as_str().unwrap_or_default());
        }
    }
    Growth {
        before,
        after,
        usable,
        complete,
    }
}

/// Lets Kubernetes declare a size that the pod does not get, and then lets volgrow fix that.
fn heal(
    cluster: &Cluster,
    ns: &Namespace,
    Volume {
        pod, claim, disk, ..
    }: &Volume,
) {
    let show = |command: &str| {
        println!("\n$ kubectl volgrow {command}");
        let output = cluster.plugin(&format!("{command} -n {}", ns.name()));
        assert!(output.success(), "{output}");
        print!("{}", output.stdout);
    };
    println!(
        "\n==> A false success: with volgrow only observing, the ext4 claim grows to {} GiB",
        HEALED / GIB
    );
    claim.annotate("volgrow.io/policy", "observe");
    claim.request(HEALED);
    claim.controller(Mode::Recovery).start();
    disk.resize(HEALED);
    claim.controller(Mode::Recovery).finish();
    // Spares the wait for kubelet's periodic sync.
    pod.touch();
    claim.wait_for_capacity(HEALED);
    claim.wait_for_state("Short");
    println!(
        "    Kubernetes says that it is done, and the pod still has {}",
        mebibytes(pod.size())
    );
    show(&format!("explain {}", claim.name()));

    println!("\n==> Letting volgrow grow it");
    claim.annotate("volgrow.io/policy", "grow");
    show(&format!("wait {}", claim.name()));
    show("status");
    pod.assert_undisturbed();
    println!(
        "\nThe pod has {}, with no restart and no failed write.",
        mebibytes(pod.wait_for_size(HEALED / 10 * 9))
    );
}

/// scripts/demo returns when it sees the last line.
fn keep(cluster: &Cluster, ns: &Namespace) -> ! {
    let kubectl = cluster.kubectl_wrapper();
    println!(
        "\nThe cluster is still up, in a network namespace of its own. This kubectl enters it:"
    );
    println!("    {} -n {} describe pvc", kubectl.display(), ns.name());
    println!("    {} volgrow status -A", kubectl.display());
    println!(
        "    {} -n volgrow logs daemonset/volgrow",
        kubectl.display()
    );
    println!(
        "To end it and remove its files: kill {}",
        std::process::id()
    );
    loop {
        std::thread::park();
    }
}

fn step<T>(what: &str, work: impl FnOnce() -> T) -> T {
    println!("==> {what}");
    let start = Instant::now();
    let result = work();
    println!("    done in {} s", start.elapsed().as_secs());
    result
}

fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes / MIB)
}
