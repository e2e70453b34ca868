//! Decides whether the models can produce the writes that a real cluster made, in their order.
//!
//! Reads, syncs and drivers' answers leave no trace, so it keeps every state that a model could be
//! in, and drops those that a write contradicts.

use std::collections::HashSet;
use std::hash::Hash;

use super::kubelet::{Kubelet, NodeOutcome};
use super::objects::{Actor, Objects, Status};
use super::resizer::{ControllerOutcome, Resizer};
use crate::GIB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Author {
    Kubelet,
    Resizer,
    /// The agent or a user, whose writes the models must take as they come.
    Other,
}

/// One write to a claim or its PV.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observed {
    pub author: Author,
    /// `None` after a conflict.
    pub after: Option<Objects>,
}

/// Returns the index of the first write that no model can make. The first only gives the start.
pub(super) fn check(writes: &[Observed]) -> Result<(), usize> {
    let Some(mut objects) = writes.first().and_then(|write| write.after) else {
        return Ok(());
    };
    let mut kubelets = HashSet::from([Kubelet::mounting(&objects)]);
    let mut resizers = HashSet::from([Resizer::new(false), Resizer::new(true)]);
    for (index, write) in writes.iter().enumerate().skip(1) {
        explore(&mut kubelets, &objects, unseen_kubelet_steps);
        explore(&mut resizers, &objects, unseen_resizer_steps);
        let is_possible = match write.author {
            _ if write.after == Some(objects) => true,
            Author::Kubelet => keep_authors(&mut kubelets, &objects, write.after),
            Author::Resizer => keep_authors(&mut resizers, &objects, write.after),
            Author::Other => true,
        };
        if !is_possible {
            return Err(index);
        }
        objects = write.after.unwrap_or(objects);
    }
    Ok(())
}

fn unseen_kubelet_steps(kubelet: Kubelet, objects: &Objects) -> Vec<Kubelet> {
    let outcomes = [
        NodeOutcome::Done,
        NodeOutcome::Failed,
        NodeOutcome::Infeasible,
    ];
    let mut next = vec![
        Kubelet::mounting(objects),
        after(kubelet, |it| it.sync(objects)),
        after(kubelet, |it| it.read(objects, false)),
    ];
    next.extend(outcomes.map(|outcome| after(kubelet, |it| it.call_ended(outcome))));
    next
}

fn unseen_resizer_steps(resizer: Resizer, objects: &Objects) -> Vec<Resizer> {
    let asked = resizer.calling().unwrap_or_default();
    let done = [asked, asked.next_multiple_of(GIB)]
        .into_iter()
        .flat_map(|size| {
            [true, false].map(|node_step| ControllerOutcome::Done { size, node_step })
        });
    let outcomes = done.chain([
        ControllerOutcome::Failed,
        ControllerOutcome::Uncertain,
        ControllerOutcome::Infeasible,
    ]);
    let mut next = vec![
        Resizer::new(false),
        Resizer::new(true),
        after(resizer, |it| it.read(objects)),
        // A test that plays the controller reads the claim before each write; the real one does not.
        after(resizer, |it| it.version = objects.version),
    ];
    next.extend(outcomes.map(|outcome| after(resizer, |it| it.call_ended(outcome))));
    next
}

fn content(objects: Objects) -> (u64, Status, u64) {
    (objects.request, objects.status, objects.volume_capacity)
}

fn after<A>(mut actor: A, step: impl FnOnce(&mut A)) -> A {
    step(&mut actor);
    actor
}

/// Adds every state that can be reached without changing the objects.
fn explore<A>(states: &mut HashSet<A>, objects: &Objects, unseen_steps: fn(A, &Objects) -> Vec<A>)
where
    A: Actor + Copy + Eq + Hash,
{
    let mut unexplored: Vec<A> = states.iter().copied().collect();
    while let Some(state) = unexplored.pop() {
        let mut next = unseen_steps(state, objects);
        // Two attempts within a second give the condition the same time, and so leave no trace.
        let patched = state.patch().and_then(|patch| objects.patched(patch));
        if patched.map(content) == Some(content(*objects)) {
            next.push(after(state, |it| it.answered(Some(objects))));
        }
        unexplored.extend(next.into_iter().filter(|&it| states.insert(it)));
    }
}

/// Keeps the states whose next write has this result. Returns whether there are any.
fn keep_authors<A>(states: &mut HashSet<A>, before: &Objects, result: Option<Objects>) -> bool
where
    A: Actor + Copy + Eq + Hash,
{
    let authors = states.drain().filter(|state| {
        (state.patch())
            .is_some_and(|patch| before.patched(patch).map(content) == result.map(content))
    });
    let answered = authors.map(|state| after(state, |it| it.answered(result.as_ref())));
    *states = answered.collect::<Vec<_>>().into_iter().collect();
    !states.is_empty()
}

#[cfg(test)]
mod tests {
    use super::super::objects::Change;
    use super::Author::{Kubelet, Other, Resizer};
    use super::*;

    /// Plays writes to a claim of 1 that asks for 2. `Other` changes only the version, and any other
    /// author with no change meets a conflict.
    fn play(writes: &[(Author, Option<Change>)]) -> Result<(), usize> {
        let status = Status {
            capacity: 1,
            ..Status::default()
        };
        let mut objects = Objects {
            version: 1,
            request: 2,
            status,
            volume_capacity: 1,
        };
        let mut observe = |&(author, change): &(Author, Option<Change>)| {
            objects.version += u64::from(author == Other);
            objects = change.map_or(objects, |it| objects.patched(it.regardless()).unwrap());
            let after = (author == Other || change.is_some()).then_some(objects);
            Observed { author, after }
        };
        let controller = [
            (Other, None),
            (Resizer, Some(Change::StartResizing(Some(2)))),
            (Resizer, Some(Change::RaiseVolume(2))),
            (Resizer, Some(Change::NodePending)),
        ];
        let all: Vec<_> = controller.iter().chain(writes).map(&mut observe).collect();
        check(&all).map_err(|index| index - controller.len())
    }

    #[test]
    fn only_the_protocols_orders_conform() {
        let start = (Kubelet, Some(Change::NodeInProgress));
        let complete = |size| (Kubelet, Some(Change::Complete(size)));
        let (report, conflict) = ((Other, None), (Kubelet, None));
        assert_eq!(play(&[start, complete(2)]), Ok(()));
        assert_eq!(play(&[start, report, conflict, complete(2)]), Ok(()));
        assert_eq!(play(&[complete(2)]), Err(0));
        assert_eq!(play(&[start, complete(3)]), Err(1));
        assert_eq!(play(&[start, conflict]), Err(1));
        assert_eq!(play(&[(Resizer, Some(Change::Complete(2)))]), Err(0));
    }
}
