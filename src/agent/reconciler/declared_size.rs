//! Carries out the decision on the size that a StatefulSet declares.

use std::time::Duration;

use super::gate::{Gate, Write};
use super::request::{Call, Request};
use super::state::Pass;
use crate::claim::declared_size::{Decision, decide};
use crate::claim::{Cause, Note, Situation};
use crate::model::Assessment;

/// Returns the warning, if any. `poll` is the pause before another look at a local disk, which grows
/// unannounced.
pub(super) fn reconcile(
    gate: &Gate,
    situation: &Situation,
    found: &Assessment,
    poll: Duration,
    pass: &mut Pass<'_>,
) -> Option<Note> {
    match decide(situation, found) {
        Decision::Idle => None,
        Decision::Hold(note) => {
            if note.is(Cause::DeclaredSizeNoRoom) && situation.is_local() {
                pass.timer.set(pass.now.time.plus(poll));
            }
            Some(note)
        }
        Decision::Ask(declared) => {
            let refusal = gate
                .refusal(&Write::DeclaredSize(declared.size))
                .map(|why| {
                    let rest = format!("but the request was refused: {why}");
                    declared.note(Cause::DeclaredSizeRefused, &rest)
                });
            let call = Call::RequestDeclaredSize(declared);
            pass.requests.push(Request::new(&situation.claim, call));
            refusal
        }
    }
}
