//! Turns what the watches show into the one value that a reconciler decides on.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::disk::{Measured, Measurement};
use super::state::ClaimState;
use crate::agent::decide::VolumeSpec;
use crate::agent::decide::auto::Provider;
use crate::agent::decide::location::KubeletMounts;
use crate::agent::settings::Config;
use crate::claim::pod::Consumer;
use crate::claim::{
    Annotations, BoundVolume, Claim, Class, Expansion, NodeStep, Phase, Policy, Settings,
    StatefulSet,
};
use crate::stack::{GroupRules, Host, Lvm, Mount, Options, Wanted};

/// The group's owner consents with this LVM tag, as the cluster's does with the class's limit.
const GROUP_TAG: &str = "volgrow";

/// The settings of every StorageClass that the node has seen. A class is changed by deleting it
/// first, and that must not lift its policy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KnownClasses(BTreeMap<String, Class>);

impl KnownClasses {
    pub(crate) fn update(&mut self, name: &str, class: &Class) {
        self.0.insert(name.into(), class.clone());
    }
}

/// What each watch shows. The outer `None` is a watch that is broken or has not listed yet.
pub(crate) struct Watched<'a> {
    pub consumers: Option<&'a [Consumer]>,
    pub claim: Option<Option<Claim>>,
    pub volume: Option<Option<BoundVolume>>,
    /// The one that controls a pod here, if the agent is to follow that.
    pub stateful_set: Option<Option<StatefulSet>>,
    /// Also `None` if the Node is gone.
    pub node: Option<&'a Annotations>,
    pub classes: Option<&'a KnownClasses>,
    pub mounts: Option<&'a KubeletMounts>,
}

/// A claim and its PV, each of which names the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Binding {
    pub claim: Claim,
    pub volume: BoundVolume,
    pub expansion: Expansion,
}

/// A volume that is in use here, block-backed and not ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mounted {
    pub spec: VolumeSpec,
    pub mount: Mount,
    /// Whether it counts as shared only until its device is found to be of its own size.
    pub is_subtree: bool,
    pub consumers: Vec<Consumer>,
}

/// One volume, and how the engine may grow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Job {
    pub mount: Mount,
    pub raw_block: bool,
    pub options: Options,
}

impl Mounted {
    pub(super) fn job(&self, config: &Config) -> Job {
        let (spec, lvm_policy) = (&self.spec, self.spec.lvm_policy());
        let lvm = match lvm_policy {
            Some(_) => Lvm::Grow,
            None if config.defaults.grow_lvm && spec.is_local() => Lvm::Read,
            None => Lvm::Off,
        };
        Job {
            mount: self.mount.clone(),
            raw_block: self.spec.volume.raw_block,
            options: Options {
                wanted: Some(Wanted::Exactly(self.spec.expansion.target)),
                grow_partition: self.spec.settings.grow_partition,
                assume_backports: config.assume_backports,
                host_root: config.host_root.clone(),
                lvm,
                lvm_host: Host::Node,
                group_rules: GroupRules {
                    tag: lvm_policy.map(|_| GROUP_TAG),
                    reserve: lvm_policy.map(|policy| policy.reserve),
                    may_extend: spec.may_extend(),
                },
                ..Options::default()
            },
        }
    }

    /// The volume, with what a measurement and its past show that the objects do not.
    pub(super) fn as_measured(&self, measured: &Measured, state: &ClaimState) -> Cow<'_, Self> {
        let quiet = &state.quiet;
        let fits = |it: &Measurement| self.spec.fits_device(&it.found, quiet.earlier_capacity());
        let mut mounted = Cow::Borrowed(self);
        if self.is_subtree && measured.outcome.as_ref().is_ok_and(fits) {
            mounted.to_mut().spec.restriction = None;
        }
        if state.owners.lacks_policy() {
            mounted.to_mut().spec.lacks_policy = true;
        }
        // The resizer and kubelet go round and round, and the report must not follow each turn.
        if quiet.has_kubelet_given_up() && self.spec.expansion.is_pending() {
            mounted.to_mut().spec.expansion.phase = Phase::Pending(NodeStep::Infeasible);
        }
        mounted
    }

    pub(super) fn has_running_pod(&self) -> bool {
        self.consumers.iter().any(|consumer| consumer.running)
    }
}

/// The claim's state on this node. src/agent/README.md draws these.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Observed {
    /// A watch is broken, so a pause that was just set could be out of sight.
    #[default]
    Stale,
    /// A pod here names the claim, and it has no volume.
    Unbound,
    /// Not mounted, or not on a block device.
    NotMounted(Box<Binding>),
    Ignored(Box<Binding>),
    Active(Arc<Mounted>),
    /// No pod here uses the claim any more.
    Released(Option<Box<Binding>>),
}

impl Observed {
    pub(crate) fn of(watched: Watched<'_>, config: &Config) -> Self {
        Self::unless_stale(watched, config).unwrap_or(Self::Stale)
    }

    fn unless_stale(watched: Watched<'_>, config: &Config) -> Option<Self> {
        let binding = match watched.claim? {
            None => None,
            Some(claim) => watched
                .volume?
                .filter(|volume| volume.claim_uid.as_ref() == Some(&claim.uid))
                .map(|volume| Binding {
                    expansion: Expansion::of(&claim, &volume, config.expand_local),
                    claim,
                    volume,
                }),
        };
        let mut consumers = watched.consumers?.to_vec();
        if consumers.is_empty() {
            return Some(Self::Released(binding.map(Box::new)));
        }
        let Some(binding) = binding else {
            return Some(Self::Unbound);
        };

        let (claim, volume, none) = (&binding.claim, &binding.volume, Annotations::new());
        let KnownClasses(classes) = watched.classes?;
        let class = volume.class.as_ref().and_then(|name| classes.get(name));
        let mut settings = Settings::resolve(
            config.defaults,
            class.map_or(&none, |it| &it.settings),
            watched.node?,
            &claim.annotations,
        );
        if volume.class.is_some()
            && class.is_none()
            && let Ok(stored) = claim.report()
        {
            settings.keep_policy_of_missing_class(&stored.report);
        }
        if settings.policy == Policy::Ignore {
            return Some(Self::Ignored(Box::new(binding)));
        }
        if settings.stateful_set_limit.is_some()
            && let Some(set) = watched.stateful_set?
        {
            settings.read_stateful_set(&set, &claim.name, &consumers);
        }
        consumers
            .retain(|pod| !pod.ephemeral || claim.controller_uid.as_ref() == Some(&pod.pod_uid));
        let Some(location) = watched.mounts?.locate(volume, &consumers) else {
            return Some(Self::NotMounted(Box::new(binding)));
        };
        let provider = (volume.source.driver().zip(class))
            .and_then(|(driver, class)| Provider::find(driver, &class.disk_type));
        Some(Self::Active(Arc::new(Mounted {
            spec: VolumeSpec {
                claim: binding.claim,
                volume: binding.volume,
                expansion: binding.expansion,
                settings,
                provider,
                lacks_policy: false,
                restriction: location.restriction,
                expand_local: config.expand_local,
            },
            mount: location.mount,
            is_subtree: location.is_subtree,
            consumers,
        })))
    }

    pub(super) fn bound(&self) -> Option<(&Claim, &BoundVolume, Expansion)> {
        match self {
            Self::Stale | Self::Unbound | Self::Released(None) => None,
            Self::NotMounted(it) | Self::Ignored(it) | Self::Released(Some(it)) => {
                Some((&it.claim, &it.volume, it.expansion))
            }
            Self::Active(mounted) => {
                let it = &mounted.spec;
                Some((&it.claim, &it.volume, it.expansion))
            }
        }
    }
}
