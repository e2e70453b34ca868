//! The engine's calls, on the simulated storage.

use volgrow_lab::TIB;

use super::kubelet::growth_time;
use super::setup::Fault;
use super::world::{Grower, Knowledge, World};
use super::{invariants, sampler};
use crate::agent::reconciler::{Job, Layers, Measurement};
use crate::model::{Assessment, Finding, Growth, LayerKind, Reason};

type Outcome<T> = Result<T, Finding>;

pub fn measure(
    world: &mut World,
    node: usize,
    job: Job,
    done: impl FnOnce(&mut World, Outcome<Measurement>) + 'static,
) {
    let delay = world.remaining(Fault::DiskHangs) + world.draw(1..5);
    world.after(delay, move |world| {
        let sample = sampler::sample(world, node);
        let found = assess(world, node, &job);
        done(world, found.map(|found| Measurement { found, sample }));
    });
}

fn assess(world: &World, node: usize, job: &Job) -> Outcome<Assessment> {
    if !world.nodes[node].mounts.has(job.mount.id) {
        return Err(Finding::new(Reason::MountChanged, ""));
    }
    let group_free = if world.has(Fault::GroupFull) { 0 } else { TIB };
    let has_errors = world.has(Fault::FilesystemErrors);
    Ok(world
        .storage
        .assess(node, &job.options, has_errors, group_free))
}

pub fn grow(
    world: &mut World,
    node: usize,
    (job, layers): (Job, Layers),
    knowledge: Knowledge,
    done: impl FnOnce(&mut World, Outcome<Growth>) + 'static,
) {
    world.within(1..5, move |world| {
        let before = match assess(world, node, &job) {
            Ok(before) => before,
            Err(failure) => return done(world, Err(failure)),
        };
        let allowed = before.steps.iter().take_while(|it| layers.include(it.kind));
        let mut steps: Vec<_> = allowed.cloned().collect();
        let filesystem = steps.pop_if(|step| step.kind.is_filesystem());
        let is_locked =
            world.has(Fault::LvmLocked) && steps.iter().any(|it| it.kind == LayerKind::Lvm);
        for step in steps.iter().filter(|_| !is_locked) {
            if step.kind == LayerKind::Lvm {
                invariants::check_extension(world, step.to.0);
            }
            world.storage.extend(step.kind, node, step.to.0);
        }
        let finish = move |world: &mut World, steps, failure: Option<Reason>| {
            let growth = assess(world, node, &job).map(|after| Growth {
                before,
                steps,
                failure: failure.map(|reason| Finding::new(reason, "")),
                after,
            });
            done(world, growth);
        };
        if is_locked {
            return finish(world, Vec::new(), Some(Reason::ResizeBusy));
        }
        let Some(step) = filesystem else {
            return finish(world, steps, None);
        };
        invariants::check_growth_beside_kubelet(world, node, knowledge);
        if world.growing.is_some() {
            return finish(world, steps, Some(Reason::ResizeBusy));
        } else if world.has(Fault::GrowthFails) {
            return finish(world, steps, Some(Reason::GrowFailed));
        }
        // The call goes on in the kernel even if the agent dies.
        world.growing = Some(Grower::Agent(knowledge));
        let time =
            world.remaining(Fault::FilesystemFrozen) + growth_time(world, step.kind, step.to.0);
        world.after(time, move |world| {
            world.log(format_args!("the filesystem has {}", step.to.0));
            world.growing = None;
            world.storage.extend(step.kind, node, step.to.0);
            steps.push(step);
            finish(world, steps, None);
        });
    });
}
