//! Pods that come and go, and their mounts.

use std::time::Duration;

use super::objects::Pod;
use super::setup::Replacement;
use super::world::World;
use super::{agent, kubelet};

/// Starts a writer, after a reader that runs alone for this long.
pub fn start(world: &mut World, node: usize, reader_first: Option<Duration>) {
    let mut create = |read_only| {
        let pod = Pod {
            uid: world.new_id(),
            node,
            read_only,
            running: false,
        };
        world.edit().pods.push(pod);
        pod
    };
    let (reader, writer) = (reader_first.map(|_| create(true)), create(false));
    world.within(10..1000, move |world| {
        world.storage.attach(node);
        world.nodes[node].mounts.staged = Some(world.new_id());
        agent::on_mounts_changed(world, node);
        if let Some(reader) = reader {
            world.within(10..300, move |world| publish(world, reader));
        }
        let delay = reader_first.unwrap_or_default() + world.draw(300..600);
        world.after(delay, move |world| publish(world, writer));
    });
}

fn publish(world: &mut World, pod: Pod) {
    world.log(format_args!("kubelet mounts the volume for {pod:?}"));
    world.nodes[pod.node].mounts.published.push(pod);
    agent::on_mounts_changed(world, pod.node);
    if !pod.read_only {
        kubelet::start(world, pod.node);
    }
    run_when_expanded(world, pod);
}

/// An expansion at mount time keeps the pod from starting until it has succeeded.
fn run_when_expanded(world: &mut World, pod: Pod) {
    world.within(300..1500, move |world| {
        let kubelet = world.nodes[pod.node].kubelet.as_ref();
        if !pod.read_only && kubelet.is_some_and(|it| !it.model.is_idle() || it.failures > 0) {
            return run_when_expanded(world, pod);
        }
        let mut pods = world.edit().pods.iter_mut();
        if let Some(created) = pods.find(|it| it.uid == pod.uid) {
            created.running = true;
        }
        world.is_replacing_pod &= pod.read_only;
    });
}

pub fn replace(world: &mut World, replacement: Replacement) {
    if std::mem::replace(&mut world.is_replacing_pod, true) {
        return;
    }
    let node = world.api.pods[world.rng.usize(..world.api.pods.len())].node;
    if !replacement.completes {
        world.edit().pods.retain(|pod| pod.node != node);
    }
    unmount(world, node, replacement);
}

fn unmount(world: &mut World, node: usize, replacement: Replacement) {
    world.within(1..500, move |world| {
        let kubelet = world.nodes[node].kubelet.as_ref();
        if world.growing.is_some() || kubelet.is_some_and(|it| !it.model.is_idle()) {
            return unmount(world, node, replacement);
        }
        world.log(format_args!("kubelet {node} unmounts the volume"));
        world.nodes[node].kubelet = None;
        world.nodes[node].mounts.published.clear();
        agent::on_mounts_changed(world, node);
        world.within(1..300, move |world| {
            world.nodes[node].mounts.staged = None;
            agent::on_mounts_changed(world, node);
            world.after(Duration::from_millis(100), move |world| {
                world.edit().pods.retain(|pod| pod.node != node);
                start_successor(world, node, replacement);
            });
        });
    });
}

fn start_successor(world: &mut World, node: usize, replacement: Replacement) {
    let is_pinned = !world.setup.kind.has_driver();
    let node = node ^ usize::from(replacement.moves && !is_pinned);
    if world.api.pods_on(node).next().is_some() {
        // One of the two nodes has left a shared claim for good.
        world.is_replacing_pod = false;
    } else {
        world.after(replacement.gap, move |world| {
            start(world, node, replacement.reader_first);
        });
    }
}
