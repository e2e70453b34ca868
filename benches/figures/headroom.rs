//! Headroom beside two fixed rules, each on its own volume under the same writer.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use volgrow_lab::{GIB, bytes_of, quantity};

use crate::fleet::{Fleet, Volume};
use crate::process::Agent;
use crate::row::{Row, Runs, Target};
use crate::speed::run;
use crate::writer::{Writer, Written};

const FIRST_SIZE: u64 = 2 * GIB;
const BACKEND: Duration = Duration::from_secs(3);
const COOLDOWN: &str = "30s";
const HEADROOM: &str = "1m";
const POLL: Duration = Duration::from_millis(100);

const fn steady(rate: u64, size: u64) -> Writer {
    Writer {
        name: "Steady",
        rate,
        size,
        files: 1,
        rest: Duration::ZERO,
    }
}

const MUST_HOLD: Writer = steady(50, 5000);
const SPIKE: Writer = Writer {
    name: "Spike",
    rest: Duration::from_secs(70),
    ..steady(100, 1200)
};
const SAWTOOTH: Writer = Writer {
    name: "Sawtooth",
    files: 8,
    ..steady(80, 1200)
};
/// The writers of one group run in turn, and the groups at once.
const GROUPS: [&[Writer]; 3] = [
    &[steady(3, 2100)],
    &[steady(10, 5000)],
    &[
        steady(25, 5000),
        MUST_HOLD,
        steady(100, 5000),
        SPIKE,
        SAWTOOTH,
    ],
];

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Headroom,
    Fixed,
    /// A model of pvc-autoresizer's published defaults.
    Autoresizer,
}

const RULES: [Rule; 3] = [Rule::Headroom, Rule::Fixed, Rule::Autoresizer];

impl Rule {
    fn annotations(self) -> Value {
        match self {
            Self::Headroom => {
                json!({"volgrow.io/auto-cooldown": COOLDOWN, "volgrow.io/auto-headroom": HEADROOM})
            }
            Self::Fixed => json!({"volgrow.io/auto-cooldown": COOLDOWN}),
            Self::Autoresizer => json!({"volgrow.io/auto-limit": "off"}),
        }
    }
}

struct Outcome {
    written: Written,
    size: u64,
    requests: u32,
}

impl Outcome {
    fn size_over_data(&self) -> f64 {
        self.size as f64 / self.written.peak as f64
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, requests) = (self.size / GIB, self.requests);
        match self.written.enospc_after {
            Some(time) => write!(
                f,
                "**ENOSPC** at {} s; {size}Gi, {requests}",
                time.as_secs()
            ),
            None => write!(f, "{size}Gi, {:.2}×, {requests}", self.size_over_data()),
        }
    }
}

pub fn beside_fixed_rules(fleet: &Fleet) -> Vec<Row> {
    let mut names = (0..).map(|n| format!("written-{n}"));
    let mut volume = |rule: Rule| {
        let volume = fleet.extra_volume(names.next().unwrap(), FIRST_SIZE, "xfs");
        let settings = json!({"metadata": {"annotations": rule.annotations()}});
        fleet
            .api
            .run(fleet.api.patch(&fleet.claims(), &volume.name, settings));
        (rule, volume)
    };
    let groups = GROUPS
        .map(|group| Vec::from_iter(group.iter().map(|&writer| (writer, RULES.map(&mut volume)))));
    let _agent = Agent::start(fleet, &["--auto-grow"]);
    let in_turn = groups.iter().map(|group| async move {
        let mut results = Vec::new();
        for (writer, volumes) in group {
            let races = volumes
                .iter()
                .map(|(rule, volume)| race(fleet, *writer, *rule, volume));
            results.push((*writer, join_all(races).await));
        }
        results
    });
    let results: Vec<_> = fleet
        .api
        .run(join_all(in_turn))
        .into_iter()
        .flatten()
        .collect();
    print_table(&results);

    let held = &results
        .iter()
        .find(|(writer, _)| *writer == MUST_HOLD)
        .unwrap()
        .1[0];
    let failures = f64::from(u8::from(held.written.enospc_after.is_some()));
    vec![
        Row(
            "Headroom at 50 MiB/s: ENOSPC",
            Runs::of([failures], ""),
            Target::AtMost(0.0),
        ),
        Row(
            "Headroom at 50 MiB/s: size over data",
            Runs::of([held.size_over_data()], "×"),
            Target::AtMost(3.0),
        ),
    ]
}

fn print_table(results: &[(Writer, Vec<Outcome>)]) {
    println!("\n| Writer | Headroom | Fixed rule | Model of pvc-autoresizer |\n|---|---|---|---|");
    for (writer, outcomes) in results {
        println!(
            "| {writer} | {} | {} | {} |",
            outcomes[0], outcomes[1], outcomes[2]
        );
    }
    let [headroom, fixed, model] = [0, 1, 2].map(|rule| {
        let steady = results
            .iter()
            .filter(|(writer, _)| writer.name == MUST_HOLD.name);
        let served =
            steady.take_while(|(_, outcomes)| outcomes[rule].written.enospc_after.is_none());
        served.last().map_or("none".into(), |(writer, _)| {
            format!("{} MiB/s", writer.rate)
        })
    });
    println!("| **Fastest steady writer served** | {headroom} | {fixed} | {model} |\n");
}

async fn race(fleet: &Fleet, writer: Writer, rule: Rule, volume: &Volume) -> Outcome {
    let (directory, requests) = (volume.mount_point.clone(), Cell::new(0));
    let written = tokio::select! {
        written = tokio::task::spawn_blocking(move || writer.run(&directory)) => written.unwrap(),
        () = backend(fleet, volume, &requests) => unreachable!(),
        () = autoresizer(fleet, volume), if rule == Rule::Autoresizer => unreachable!(),
    };
    let outcome = Outcome {
        size: request(fleet, volume).await,
        requests: requests.get(),
        written,
    };
    // Gives the space back to the machine.
    let directory = volume.mount_point.clone();
    let trimming = tokio::task::spawn_blocking(move || {
        std::fs::remove_file(format!("{directory}/data")).unwrap();
        run(&["sync", "--file-system", &directory]);
        run(&["fstrim", &directory]);
    });
    trimming.await.unwrap();
    outcome
}

async fn request(fleet: &Fleet, volume: &Volume) -> u64 {
    let claim = fleet.api.get(&fleet.claims(), &volume.name).await;
    bytes_of(&claim["spec"]["resources"]["requests"]["storage"]).unwrap()
}

/// The resizer, the storage system and kubelet's last write. The agent grows the filesystem.
async fn backend(fleet: &Fleet, volume: &Volume, requests: &Cell<u32>) {
    let mut size = FIRST_SIZE;
    loop {
        sleep(POLL).await;
        let (wanted, before) = (request(fleet, volume).await, volume.size());
        if wanted > size {
            requests.update(|count| count + 1);
            size = wanted;
            fleet.take_up(volume, size).await;
            sleep(BACKEND).await;
            fleet.provide(volume, size).await;
            fleet.mark_pending(volume).await;
            while volume.size() == before {
                sleep(POLL).await;
            }
            fleet.complete(volume, size).await;
        }
    }
}

/// Each minute: under 10% free, it adds 10%, rounded up to GiB. The first look is half a minute in.
async fn autoresizer(fleet: &Fleet, volume: &Volume) {
    sleep(Duration::from_secs(30)).await;
    loop {
        if volume.free() < volume.size() / 10 {
            let size = (request(fleet, volume).await * 11 / 10).next_multiple_of(GIB);
            let raise = json!({"spec": {"resources": {"requests": {"storage": quantity(size)}}}});
            fleet.api.patch(&fleet.claims(), &volume.name, raise).await;
        }
        sleep(Duration::from_secs(60)).await;
    }
}
