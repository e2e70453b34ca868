//! Which layers are a CSI driver's to try. The API does not say what a driver does in its node call,
//! so each layer that such a call can grow is left to it, and is a problem only afterwards.

use super::conclusion::engine_note;
use super::{Conclusion, VolumeSpec};
use crate::claim::{NodeStep, Phase, State};
use crate::model::{Assessment, Finding, LayerKind, Reason, Topic};

impl VolumeSpec {
    /// The layer of a blocker that this volume's driver can pass.
    pub(crate) fn driver_passes(&self, blocker: Reason) -> Option<LayerKind> {
        let Topic::DriversLayer(layer) = blocker.topic() else {
            return None;
        };
        self.volume.source.has_driver().then_some(layer)
    }

    /// Whether this is a base that drivers grow in their node call, not in the storage system.
    pub(crate) fn driver_grows(&self, base: LayerKind) -> bool {
        match base {
            LayerKind::Lvm | LayerKind::Loop | LayerKind::Zvol => self.volume.source.has_driver(),
            // Once a file that is in sight has grown, the agent does the rest, as with any disk.
            LayerKind::File => self.driver_is_due(),
            _ => false,
        }
    }

    /// The layer that keeps the volume short, if it is the driver's to try.
    pub(crate) fn drivers_layer(&self, found: &Assessment) -> Option<LayerKind> {
        let coverage = found.coverage?;
        if self.expansion.is_met_by(coverage.base) {
            return self.driver_passes(found.obstacle.as_ref()?.reason);
        }
        (self.only_lacks_space(found) && self.driver_grows(coverage.base_kind))
            .then_some(coverage.base_kind)
    }

    pub(crate) fn left_to_driver(&self, layer: LayerKind, found: &Assessment) -> Conclusion {
        let Phase::Pending(NodeStep::Due | NodeStep::InProgress) = self.expansion.phase else {
            return Conclusion::new(State::Blocked, self.left_short_by_driver(layer, found));
        };
        let message = format!(
            "The {layer} layer is short of {}, and the CSI driver grows it when kubelet calls; if \
             this lasts, read the pod's events.",
            self.expansion.target
        );
        let waiting = Conclusion::new(
            State::Waiting,
            Finding::new(Reason::WaitingForDriver, message),
        );
        Conclusion {
            action: self.nudge(),
            ..waiting
        }
    }

    /// A layer that is still short when the driver has had its turn. A restart of the agent gives
    /// the driver no second one.
    pub(super) fn left_by_driver(&self, found: &Assessment, is_turn_over: bool) -> Option<Finding> {
        let finding = self.left_short_by_driver(self.drivers_layer(found)?, found);
        let is_reported = self
            .claim
            .report()
            .is_ok_and(|it| it.headline == finding.clipped());
        (is_reported || is_turn_over).then_some(finding)
    }

    /// What to say once the driver has had its turn.
    fn left_short_by_driver(&self, layer: LayerKind, found: &Assessment) -> Finding {
        let Finding { reason, message } = engine_note(found);
        let hint = match layer {
            LayerKind::Crypt => {
                "A driver needs the PV's nodeExpandSecretRef for that. Stopping the volume's pods \
                 and starting them again also opens it at its new size."
            }
            _ => {
                "If the driver was to grow it, the pod's events or its node log may say why it did not."
            }
        };
        let target = self.expansion.target;
        let left = match self.expansion.is_pending() {
            true => format!("The CSI driver has left the {layer} layer short of {target}."),
            false => format!(
                "The {layer} layer is short of {target}, and no call to the CSI driver is due."
            ),
        };
        Finding::new(reason, format!("{left} {message} {hint}"))
    }
}
