//! A stand-in for external-provisioner, for a cluster that a person plays with.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde_json::{Value, json};

use super::namespace::Scope;
use super::{Claim, ClaimBuilder, Resizer, bytes_of, storage_class, text};
use crate::csi::DRIVER;
use crate::{Cluster, MIB, Profile, Provisioned};

/// ext4 needs about this much for a journal and a little data.
const SMALLEST: u64 = 16 * MIB;

/// In the order in which they must be dropped.
struct Served {
    _resizer: Resizer,
    claim: Claim,
    _volume: Provisioned,
}

impl Cluster {
    /// Makes a default StorageClass. For as long as this process runs, each of its claims gets a
    /// volume and a resizer.
    pub fn serve_class(&self, name: &str, profile: Profile) {
        let mut class = storage_class(name, DRIVER);
        class["metadata"]["annotations"] =
            json!({"storageclass.kubernetes.io/is-default-class": "true"});
        self.create(&class);
        let (cluster, name) = (self.clone(), name.to_owned());
        std::thread::spawn(move || {
            let mut served = BTreeMap::new();
            loop {
                cluster.serve_claims(&name, profile, &mut served);
                std::thread::sleep(Duration::from_millis(500));
            }
        });
    }

    /// `served` is by the claim's UID. One that could not be provisioned is not tried again.
    fn serve_claims(
        &self,
        class: &str,
        profile: Profile,
        served: &mut BTreeMap<String, Option<Served>>,
    ) {
        let Ok(listed) = self.try_get("/api/v1/persistentvolumeclaims") else {
            return;
        };
        let claims = listed["items"].as_array().into_iter().flatten();
        let claims: BTreeMap<_, _> = (claims.filter(|it| it["spec"]["storageClassName"] == class))
            .filter_map(|it| Some((text(&it["metadata"]["uid"])?, it)))
            .collect();
        for (_, gone) in served.extract_if(.., |uid, _| !claims.contains_key(uid)) {
            gone.into_iter()
                .for_each(|it| self.delete(&it.claim.volume_path()));
        }
        for (uid, claim) in claims {
            let serve = AssertUnwindSafe(|| self.serve(claim, profile));
            served
                .entry(uid)
                .or_insert_with(|| catch_unwind(serve).ok());
        }
    }

    fn serve(&self, claim: &Value, profile: Profile) -> Served {
        let request = bytes_of(&claim["spec"]["resources"]["requests"]["storage"]);
        let bytes = profile.rounded(request.expect("a request")).max(SMALLEST);
        let namespace = text(&claim["metadata"]["namespace"]).expect("a namespace");
        let scope = Scope::new(namespace, (**self).clone(), Some(self.clone()));
        let volume = self.provision(profile, bytes);
        let claim = ClaimBuilder::new(scope, (&volume).into(), bytes).provisioned_for(claim);
        Served {
            _resizer: volume.resizer(&claim),
            claim,
            _volume: volume,
        }
    }
}
