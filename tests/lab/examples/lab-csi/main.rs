//! A CSI node driver for tests: `lab-csi DRIVER NODE KUBELET_ROOT`.

mod grpc;
mod messages;
mod node;
mod registration;

use std::io;
use std::os::unix::net::UnixListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, node, root] = arguments
        .try_into()
        .map_err(|_| io::Error::other("usage: lab-csi DRIVER NODE KUBELET_ROOT"))?;
    let endpoint = format!("{root}/plugins/{name}.sock");
    let service = tokio::net::UnixListener::bind(&endpoint)?;

    let registry = UnixListener::bind(format!("{root}/plugins_registry/{name}.sock"))?;
    let info = messages::PluginInfo {
        kind: "CSIPlugin".into(),
        name,
        endpoint,
        supported_versions: vec!["1.0.0".into()],
    };
    std::thread::spawn(move || {
        for socket in registry.incoming().flatten() {
            // It ends when kubelet hangs up.
            let _ = registration::serve(&socket, &info);
        }
    });

    loop {
        let (socket, _) = service.accept().await?;
        tokio::spawn(grpc::serve(socket, node::Driver { node: node.clone() }));
    }
}
