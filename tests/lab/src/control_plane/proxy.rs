//! A way to the API server on which things go wrong.

use super::ControlPlane;
use crate::cluster::API_SERVER;
use crate::eventually;
use crate::host::{built, run};
use crate::wire::{ApiFault, Passed};

const PORT: u16 = 8081;
const UPSTREAM_PORT: u16 = 8082;

/// `lab-proxy`. A control plane has room for one.
pub struct FaultyProxy {
    plane: ControlPlane,
    token: String,
}

impl ControlPlane {
    /// Whoever uses it acts with this token.
    pub fn faulty_proxy(&self, token: &str) -> FaultyProxy {
        let mut upstream = self.kubectl_command();
        upstream.args(["proxy", &format!("--port={UPSTREAM_PORT}"), "--kubeconfig"]);
        self.start_daemon("upstream", upstream.arg(self.kubeconfig(token)));
        let mut proxy = self.command(built("examples/lab-proxy"));
        proxy.args([PORT, UPSTREAM_PORT].map(|port| format!("127.0.0.1:{port}")));
        self.start_daemon("faulty", proxy.arg("fault"));
        eventually("an answer through the proxy", || {
            let mut curl = self.command("curl");
            curl.args(["--fail", "--http2-prior-knowledge"]);
            run(curl.arg(format!("127.0.0.1:{PORT}/version"))).success()
        });
        FaultyProxy {
            plane: self.clone(),
            token: token.into(),
        }
    }
}

impl FaultyProxy {
    /// A kubeconfig for a program in the guest.
    pub fn kubeconfig(&self) -> String {
        // The client wants an authority even for plain HTTP.
        let config = super::kubeconfig(
            &format!("{API_SERVER}:{PORT}"),
            "/etc/kubelet/ca.crt",
            &self.token,
        );
        config.replace("https:", "http:")
    }

    /// The file of a kubeconfig for a program on the host.
    pub fn host_kubeconfig(&self) -> std::path::PathBuf {
        let config = super::kubeconfig(
            &format!("127.0.0.1:{PORT}"),
            &self.plane.path("certs/apiserver.crt").to_string_lossy(),
            &self.token,
        );
        let file = self.plane.path("faulty-kubeconfig");
        std::fs::write(&file, config.replace("https:", "http:")).unwrap();
        file
    }

    pub fn set(&self, fault: Option<ApiFault>) {
        std::fs::write(
            self.plane.path("fault"),
            serde_json::to_string(&fault).unwrap(),
        )
        .unwrap();
    }

    /// The faults that met a request or a connection, and the patches that got through.
    pub fn passed(&self) -> Vec<Passed> {
        let log = self.plane.log("faulty");
        log.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }
}
