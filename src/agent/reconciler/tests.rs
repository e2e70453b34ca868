//! Guards against races that are too narrow for the simulator to meet reliably.

use jiff::Timestamp;

use super::observed::Mounted;
use super::*;
use crate::agent::decide::fixtures::{measured, spec};
use crate::claim::fixtures::{claim, csi_volume, pending};
use crate::claim::pod::Consumer;
use crate::claim::{Defaults, Policy};
use crate::model::{Bytes, LayerKind, Step};
use crate::stack::MountTable;

/// A volume of 1Gi whose PV has 3Gi, and whose status waits for kubelet.
fn mounted() -> Mounted {
    let table = MountTable::parse(b"7 1 8:16 / /volume rw - xfs /dev/sdb rw");
    Mounted {
        spec: spec(pending(3, 1), csi_volume(3)),
        mount: table.iter().next().unwrap().clone(),
        is_subtree: false,
        consumers: vec![Consumer {
            pod_name: "pod".into(),
            pod_uid: "pod-uid".into(),
            node: Some("node".into()),
            running: true,
            read_only: false,
            ephemeral: false,
            inline_volumes: Arc::default(),
            stateful_set: None,
        }],
    }
}

struct Agent(Reconciler, Duration);

impl Agent {
    fn new() -> Self {
        let config = Config {
            node: "node".into(),
            defaults: Defaults::WIDEST,
            nudge: true,
            report_usage: true,
            expand_local: false,
            assume_backports: false,
            host_root: None,
            limits: Default::default(),
        };
        Self(
            Reconciler::new(Arc::new(config), Duration::from_mins(5)),
            Duration::ZERO,
        )
    }

    /// An agent that has asked whether the claim still needs its nudge.
    fn rereading() -> Self {
        let mut agent = Self::new();
        agent.observe(mounted());
        assert_eq!(agent.measure(3), ["report"]);
        let version = mounted().spec.claim.resource_version;
        assert_eq!(
            agent.give(Input::Answered(Ok(Response::Written(version)))),
            ["reread"]
        );
        agent
    }

    /// Returns what it does to the disk and asks of the API server.
    fn give(&mut self, input: Input) -> Vec<&'static str> {
        let now = Now {
            time: Time(self.1),
            utc: Timestamp::UNIX_EPOCH,
        };
        let name = |effect| match effect {
            Effect::Measure(..) => Some("measure"),
            Effect::Grow(..) => Some("grow"),
            Effect::Send(request) => match request.call {
                Call::WriteReport(_) => Some("report"),
                Call::Reread(..) => Some("reread"),
                Call::Nudge(..) => Some("nudge"),
                _ => None,
            },
            _ => None,
        };
        self.0
            .handle(input, now)
            .into_iter()
            .filter_map(name)
            .collect()
    }

    fn observe(&mut self, mounted: Mounted) -> Vec<&'static str> {
        self.give(Input::Observed(Observed::Active(Arc::new(mounted))))
    }

    /// The filesystem has this many Gi of a 3Gi disk.
    fn measure(&mut self, in_use: u32) -> Vec<&'static str> {
        let mut found = measured(in_use, 3);
        found.steps.extend((in_use < 3).then(|| Step {
            kind: LayerKind::Xfs,
            name: "/volume".into(),
            from: Bytes::gib(in_use),
            to: Bytes::gib(3),
        }));
        self.give(Input::Measured(Box::new(Ok(Measurement {
            found,
            sample: None,
        }))))
    }

    fn answer_reread(&mut self, edit: fn(&mut Mounted)) -> Vec<&'static str> {
        let mut read = mounted();
        edit(&mut read);
        self.give(Input::Answered(Ok(Response::Read(Box::new((
            read.spec.claim,
            read.spec.volume,
        ))))))
    }
}

#[test]
fn a_new_mount_is_left_alone_for_three_seconds_unless_its_pod_runs() {
    let mut starting = mounted();
    starting.consumers[0].running = false;
    let mut agent = Agent::new();
    assert!(agent.observe(starting).is_empty());
    agent.1 = Duration::from_secs(3);
    assert_eq!(agent.0.next_wake(), Some(Time(agent.1)));
    assert_eq!(agent.give(Input::Woken), ["measure"]);

    assert_eq!(Agent::new().observe(mounted()), ["measure"]);
}

#[test]
fn a_measurement_justifies_no_growth_once_the_job_or_the_status_has_changed() {
    let after = |edit: fn(&mut Mounted)| {
        let (mut agent, mut later) = (Agent::new(), mounted());
        agent.observe(mounted());
        edit(&mut later);
        agent.observe(later);
        agent.measure(1)
    };
    assert_eq!(
        after(|it| it.spec.claim.resource_version.push('0')),
        ["grow"]
    );
    assert_eq!(after(|it| it.mount.id += 1), ["measure"]);
    assert_eq!(
        after(|it| it.spec = spec(claim(3, 3), csi_volume(3))),
        ["measure"]
    );
}

#[test]
fn a_filesystem_is_not_grown_while_a_nudge_awaits_its_answer() {
    let mut agent = Agent::rereading();
    assert_eq!(agent.answer_reread(|_| {}), ["nudge"]);
    assert_eq!(agent.give(Input::Woken), ["measure"]);
    assert!(agent.measure(1).is_empty());
}

#[test]
fn no_nudge_follows_a_read_that_a_growth_a_pause_or_another_claim_has_overtaken() {
    let mut growing = Agent::rereading();
    growing.give(Input::Woken);
    assert_eq!(growing.measure(1), ["grow"]);
    assert!(!growing.answer_reread(|_| {}).contains(&"nudge"));

    let (mut paused, mut observed) = (Agent::rereading(), mounted());
    observed.spec.settings.policy = Policy::Observe;
    paused.observe(observed);
    assert!(!paused.answer_reread(|_| {}).contains(&"nudge"));

    let others: [fn(&mut Mounted); 2] = [
        |it| it.spec.claim.uid.push('0'),
        |it| it.spec = spec(pending(4, 1), csi_volume(4)),
    ];
    for other in others {
        assert!(!Agent::rereading().answer_reread(other).contains(&"nudge"));
    }
}

#[test]
fn nothing_is_sent_while_the_node_has_been_told_to_pause() {
    let (mut agent, pause) = (Agent::new(), Duration::from_secs(4));
    agent.0.config.limits.pause(pause, Time(agent.1));
    agent.observe(mounted());
    assert!(agent.measure(3).is_empty());
    agent.1 = pause;
    assert_eq!(agent.give(Input::Woken), ["measure"]);
    assert_eq!(agent.measure(3), ["report"]);
}

#[test]
fn a_call_that_is_stuck_on_an_earlier_device_does_not_hold_up_the_new_one() {
    let (mut agent, mut moved) = (Agent::new(), mounted());
    agent.observe(mounted());
    moved.mount.device.minor = 32;
    assert_eq!(agent.observe(moved), ["measure"]);
}
