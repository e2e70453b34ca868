//! Runs the model of kubelet, with a driver's node call behind it.

use std::time::Duration;

use volgrow_lab::GIB;
use volgrow_lab::model::{Actor, Change, Kubelet, NodeOutcome};

use super::invariants;
use super::setup::{Fault, Kind};
use super::world::{Grower, KubeletProcess, Trigger, World};
use crate::model::LayerKind;

/// Kubelet has published the volume for a pod that writes.
pub fn start(world: &mut World, node: usize) {
    let id = world.new_id();
    world.nodes[node].kubelet = Some(KubeletProcess {
        id,
        model: Kubelet::mounting(&world.api.objects),
        is_scheduled: false,
        trigger: (Trigger::Mount, world.now),
        read_capacity: 0,
        failures: 0,
    });
    read_after(world, node, Duration::from_millis(1));
    sync_periodically(world, node, id);
}

fn process(world: &mut World, node: usize) -> &mut KubeletProcess {
    world.nodes[node].kubelet.as_mut().unwrap()
}

fn is_running(world: &World, node: usize, id: u64) -> bool {
    let kubelet = world.nodes[node].kubelet.as_ref();
    kubelet.is_some_and(|it| it.id == id)
}

fn sync_periodically(world: &mut World, node: usize, id: u64) {
    let period = world.setup.sync_period.mul_f64(1.0 + world.rng.f64() / 2.0);
    world.after(period, move |world| {
        if is_running(world, node, id) {
            sync(world, node, Trigger::PeriodicSync);
            sync_periodically(world, node, id);
        }
    });
}

pub fn sync(world: &mut World, node: usize, trigger: Trigger) {
    let Some(kubelet) = &mut world.nodes[node].kubelet else {
        return;
    };
    if !kubelet.model.is_behind() {
        kubelet.trigger = (trigger, world.now);
    }
    kubelet.model.sync(&world.api.objects);
    poll(world, node);
}

/// Stands for the reads, ten a second, that find nothing new.
pub fn poll(world: &mut World, node: usize) {
    let kubelet = world.nodes[node].kubelet.as_ref();
    if kubelet.is_some_and(|it| it.model.is_behind() && !it.is_scheduled) {
        let delay = world.draw(1..100);
        read_after(world, node, delay);
    }
}

fn read_after(world: &mut World, node: usize, delay: Duration) {
    let kubelet = process(world, node);
    kubelet.is_scheduled = true;
    let id = kubelet.id;
    world.after(delay, move |world| {
        if !is_running(world, node, id) {
            return;
        }
        let (objects, shared, now) = (world.api.objects, world.setup.shared, world.now);
        let kubelet = process(world, node);
        kubelet.model.read(&objects, shared);
        kubelet.read_capacity = objects.status.capacity;
        if kubelet.model.is_idle() {
            (kubelet.is_scheduled, kubelet.failures) = (false, 0);
            kubelet.trigger.0 = Trigger::Polling;
            return;
        }
        if kubelet.trigger.0 == Trigger::Polling {
            kubelet.trigger.1 = now;
        }
        let trigger = kubelet.trigger.0;
        world.log(format_args!("kubelet {node} reads the claim ({trigger:?})"));
        proceed(world, node, false);
    });
}

/// The volume is not unmounted during an operation, so the process is still there.
fn proceed(world: &mut World, node: usize, has_failed: bool) {
    let now = world.now;
    let kubelet = process(world, node);
    if let Some(patch) = kubelet.model.patch() {
        world.within(1..50, move |world| {
            let answer = world.patch("kubelet", patch);
            process(world, node).model.answered(answer.as_ref());
            let has_failed = answer.is_none() || matches!(patch.change, Change::NodeFailed { .. });
            proceed(world, node, has_failed);
        });
    } else if let Some(size) = kubelet.model.calling() {
        call_driver(world, node, size);
    } else if has_failed {
        let pause = Duration::from_millis(500 << kubelet.failures.min(8));
        kubelet.failures += 1;
        if kubelet.trigger.0 != Trigger::Retry {
            kubelet.trigger = (Trigger::Retry, now);
        }
        read_after(world, node, pause.min(Duration::from_secs(122)));
    } else {
        (kubelet.is_scheduled, kubelet.failures) = (false, 0);
        kubelet.trigger = (Trigger::Polling, now);
        poll(world, node);
    }
}

/// NodeExpandVolume, or for a `local` volume kubelet's own run of the tool.
fn call_driver(world: &mut World, node: usize, size: u64) {
    let (kind, delay) = (world.setup.kind, world.setup.driver_delay / 2);
    world.record.node_calls.push(size);
    world.after(delay, move |world| {
        if world.has(Fault::DriverRefuses) {
            return end_call(world, node, NodeOutcome::Infeasible);
        } else if world.has(Fault::DriverFails) {
            return end_call(world, node, NodeOutcome::Failed);
        }
        let storage = &mut world.storage;
        let grows: &[LayerKind] = match kind {
            Kind::SlowAndStrict => &[LayerKind::Scsi],
            Kind::San { .. } => &[LayerKind::Scsi, LayerKind::Multipath],
            Kind::Encrypted { secret: true } => &[LayerKind::Scsi, LayerKind::Crypt],
            _ => &[],
        };
        for &layer in grows {
            storage.extend(layer, node, storage.room(layer, node));
        }
        if kind == Kind::NodeLocalPool {
            storage.backend = storage.backend.max(world.resizer.last_granted);
        }
        world.after(delay, move |world| run_tool(world, node, size));
    });
}

fn run_tool(world: &mut World, node: usize, size: u64) {
    if world.setup.kind == Kind::SlowAndStrict && world.storage.backend < size {
        return end_call(world, node, NodeOutcome::Failed);
    }
    let Some(filesystem) = world.setup.filesystem else {
        return end_call(world, node, NodeOutcome::Done);
    };
    if let Some(Grower::Agent(knowledge)) = world.growing {
        world.log(format_args!("the driver's tool meets EBUSY"));
        invariants::check_growth_beside_kubelet(world, node, knowledge);
        return end_call(world, node, NodeOutcome::Failed);
    }
    let to = world.storage.room(filesystem, node);
    world.growing = Some(Grower::Driver);
    world.after(growth_time(world, filesystem, to), move |world| {
        world.growing = None;
        world.storage.extend(filesystem, node, to);
        end_call(world, node, NodeOutcome::Done);
    });
}

pub fn growth_time(world: &World, filesystem: LayerKind, to: u64) -> Duration {
    let gain = to.saturating_sub(world.storage.size(filesystem, 0));
    let per_gib = if filesystem == LayerKind::Ext4 { 50 } else { 1 };
    Duration::from_millis(5 + gain / GIB * per_gib)
}

fn end_call(world: &mut World, node: usize, outcome: NodeOutcome) {
    world.log(format_args!("the driver on {node} answers {outcome:?}"));
    let has_failed = outcome != NodeOutcome::Done;
    world.record.driver_errors += u32::from(has_failed);
    world.record.requests_since_disturbance = [0; 2];
    process(world, node).model.call_ended(outcome);
    proceed(world, node, has_failed);
}
