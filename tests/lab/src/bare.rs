//! A node without a kubelet: a private mount namespace, with loop devices at kubelet's paths.
//! Its mounts and devices go when its processes do.

use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use crate::{
    Claim, ControlPlane, Mode, Namespace, Pod, Source, StatefulSet, eventually, unique,
    volgrow_binary,
};
use serde_json::{Value, json};

pub struct BareNode {
    pub name: String,
    pub root: String,
    plane: &'static ControlPlane,
    kubeconfig: std::path::PathBuf,
    /// Where its agent listens.
    pub port: u16,
    holder: Child,
    _directory: tempfile::TempDir,
}

/// A sparse file, as a storage system's disk.
pub struct Image(tempfile::NamedTempFile);

impl Image {
    pub fn blank(bytes: u64) -> Self {
        let image = Self(tempfile::NamedTempFile::new().unwrap());
        image.resize(bytes);
        image
    }

    pub fn xfs(bytes: u64) -> Self {
        Self::formatted("xfs", bytes)
    }

    pub fn formatted(filesystem: &str, bytes: u64) -> Self {
        let image = Self::blank(bytes);
        let mut mkfs = Command::new(format!("mkfs.{filesystem}"));
        assert!(mkfs.args(["-q", image.path()]).status().unwrap().success());
        image
    }

    pub fn resize(&self, bytes: u64) {
        self.0.as_file().set_len(bytes).unwrap();
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

/// The source of a CSI volume that no driver serves.
pub fn driverless_csi() -> Source {
    Source::new(
        json!({"csi": {"driver": "absent.example", "volumeHandle": unique("handle")}}),
        "absent.example",
    )
}

impl BareNode {
    /// Registers a node. The chart must be installed.
    pub fn new(plane: &'static ControlPlane) -> Self {
        static PORTS: AtomicU16 = AtomicU16::new(20_000);
        let (name, directory) = (unique("node"), tempfile::tempdir().unwrap());
        // A space, since the mount table escapes it.
        let root = format!("{}/kubelet root", directory.path().display());
        std::fs::create_dir_all(format!("{root}/pods")).unwrap();
        plane.add_node(&name);
        let mut unshare = plane.command("unshare");
        unshare
            .args(["--mount", "sh", "-c", "echo && exec sleep infinity"])
            .stdout(Stdio::piped());
        let mut holder = unshare.spawn().unwrap();
        std::io::Read::read_exact(&mut holder.stdout.take().unwrap(), &mut [0])
            .expect("root, for a mount namespace");
        let kubeconfig = plane.kubeconfig(&plane.agent_token(&name));
        let port = PORTS.fetch_add(1, Ordering::Relaxed);
        Self {
            name,
            root,
            plane,
            kubeconfig,
            port,
            holder,
            _directory: directory,
        }
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.plane.command("nsenter");
        command
            .arg(format!("--mount=/proc/{}/ns/mnt", self.holder.id()))
            .arg(program);
        command
    }

    /// Runs a script on the node, in kubelet's root.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self
            .command("bash")
            .args(["-euc", &format!("cd '{}'; {script}", self.root)])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// A running pod, as far as the API knows.
    pub fn pod(&self, claim: &Claim) -> Pod {
        let pod = claim
            .pod()
            .edit(|pod| pod["spec"]["nodeName"] = self.name.as_str().into())
            .create();
        self.run(pod)
    }

    fn run(&self, pod: Pod) -> Pod {
        std::fs::create_dir(format!("{}/pods/{}", self.root, pod.uid())).unwrap();
        self.plane.patch(
            &format!("{}/status", pod.path()),
            &json!({"status": {"phase": "Running"}}),
        );
        pod
    }

    /// A CSI claim of `bytes` on an XFS, in use here.
    pub fn volume(&self, ns: &Namespace, bytes: u64) -> BareVolume {
        self.mount(
            ns.claim(driverless_csi(), bytes).create(),
            Image::xfs(bytes),
            "csi",
            "/mount",
        )
    }

    /// Runs a pod, and mounts the image where kubelet's `plugin` would.
    pub fn mount(&self, claim: Claim, image: Image, plugin: &str, leaf: &str) -> BareVolume {
        self.mount_in(self.pod(&claim), claim, image, plugin, leaf)
    }

    /// Runs a replica that its set has put on this node, with a CSI volume on an XFS of `bytes`.
    pub fn replica(&self, set: &StatefulSet, ordinal: u32, bytes: u64) -> BareVolume {
        let claim = set.provide(ordinal, driverless_csi());
        claim.wait_until_bound();
        self.mount_in(
            self.run(set.pod(ordinal)),
            claim,
            Image::xfs(bytes),
            "csi",
            "/mount",
        )
    }

    fn mount_in(
        &self,
        pod: Pod,
        claim: Claim,
        image: Image,
        plugin: &str,
        leaf: &str,
    ) -> BareVolume {
        let path = format!(
            "pods/{}/volumes/kubernetes.io~{plugin}/{}{leaf}",
            pod.uid(),
            claim.volume_name()
        );
        let device = self.sh(&format!(
            "mkdir -p {path}; mount -o loop {} {path}; findmnt -no SOURCE {path}",
            image.path()
        ));
        BareVolume {
            pod,
            claim,
            image,
            path,
            device,
        }
    }

    /// Runs a pod with a raw CSI volume. Returns it, and this node's device for the image.
    pub fn map(&self, claim: &Claim, image: &Image) -> (Pod, String) {
        let pod = self.pod(claim);
        let maps = format!(
            "plugins/kubernetes.io/csi/volumeDevices/{}/dev",
            claim.volume_name()
        );
        // Detached while held open, the device lasts just as long as the lab's processes.
        let device = self.sh(&format!(
            "device=$(losetup --find --show {}); exec 3<$device; (cd /; exec sleep infinity) >/dev/null 2>&1 &
             losetup --detach $device; mkdir -p {maps}; touch {maps}/{1}; mount --bind $device {maps}/{1}; echo $device",
            image.path(),
            pod.uid()
        ));
        (pod, device)
    }

    /// Leaves a mebibyte free, without writing the rest.
    pub fn fill(&self, volume: &BareVolume) {
        self.sh(&format!("cd {}; fallocate -l $(($(df -B1 --output=avail . | tail -n 1) - 1048576)) $(mktemp -p .)", volume.path));
    }

    /// Allocates this much in each second, until the volume is full or the writer is dropped.
    pub fn steady_writer(&self, volume: &BareVolume, bytes: u64) -> SteadyWriter {
        let script = format!(
            "cd '{}/{}'; n=0; while fallocate -l {} steady$((n += 1)); do sleep 0.25; done",
            self.root,
            volume.path,
            bytes / 4
        );
        SteadyWriter(self.command("bash").args(["-c", &script]).spawn().unwrap())
    }

    /// One column of `df`, as a pod sees it.
    pub fn df(&self, volume: &BareVolume, column: &str) -> String {
        self.sh(&format!(
            "df -B1 --output={column} {} | tail -n 1",
            volume.path
        ))
    }

    pub fn device_size(&self, device: &str) -> u64 {
        self.sh(&format!("blockdev --getsize64 {device}"))
            .parse()
            .unwrap()
    }

    pub fn filesystem_size(&self, volume: &BareVolume) -> u64 {
        self.df(volume, "size").parse().unwrap()
    }

    /// The agent's command line, with the chart's service account.
    pub fn agent_command(&self) -> Command {
        let mut command = self.command(volgrow_binary());
        command
            .args(["agent", "--log-format=json"])
            .env("KUBECONFIG", &self.kubeconfig)
            .env("NODE_NAME", &self.name)
            .env("VOLGROW_KUBELET_ROOT", &self.root)
            .env("VOLGROW_LISTEN", format!("127.0.0.1:{}", self.port));
        command
    }

    /// Starts an agent, and waits until it is ready.
    pub fn agent(&self, flags: &[&str]) -> AgentProcess<'_> {
        let agent = self.unready_agent(flags);
        eventually("the agent to be ready", || agent.http("/readyz").0 == 200);
        agent
    }

    /// Starts an agent, and waits for nothing.
    pub fn unready_agent(&self, flags: &[&str]) -> AgentProcess<'_> {
        let log = unique("agent");
        let process = self.plane.spawn(&log, self.agent_command().args(flags));
        AgentProcess {
            node: self,
            process,
            log,
        }
    }

    /// The path by which this process reaches one under kubelet's root.
    pub fn reach(&self, path: &str) -> String {
        format!("/proc/{}/root{}/{path}", self.holder.id(), self.root)
    }

    /// `net` or `mnt`, for a thread that wants to see what the node sees.
    pub fn namespace(&self, kind: &str) -> std::fs::File {
        std::fs::File::open(format!("/proc/{}/ns/{kind}", self.holder.id())).unwrap()
    }
}

impl Drop for BareNode {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}

pub struct BareVolume {
    pub pod: Pod,
    pub claim: Claim,
    pub image: Image,
    /// Under kubelet's root.
    pub path: String,
    pub device: String,
}

impl BareVolume {
    /// Plays the controller and kubelet, and waits until the agent has grown the volume.
    #[track_caller]
    pub fn grant(&self, size: u64) {
        self.image.resize(size);
        self.claim.controller(Mode::Recovery).start();
        self.claim.controller(Mode::Recovery).finish_without_node();
        eventually("the growth", || self.claim.report()["inUse"] == size);
    }
}

pub struct SteadyWriter(Child);

impl Drop for SteadyWriter {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct AgentProcess<'a> {
    node: &'a BareNode,
    pub process: Child,
    log: String,
}

impl AgentProcess<'_> {
    /// The status and the body.
    pub fn http(&self, path: &str) -> (u16, String) {
        let url = format!("http://127.0.0.1:{}{path}", self.node.port);
        let output = self
            .node
            .plane
            .command("curl")
            .args(["--silent", "--write-out", "%{http_code}", &url])
            .output();
        let mut body = String::from_utf8(output.unwrap().stdout).unwrap();
        (body.split_off(body.len() - 3).parse().unwrap(), body)
    }

    pub fn records(&self) -> Vec<Value> {
        self.node
            .plane
            .log(&self.log)
            .lines()
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    }

    /// One line of `ss` for each connection to the API server.
    pub fn connections(&self) -> Vec<String> {
        let all = self.node.sh("ss -HOtnip state established dport = :443");
        let own = format!("pid={},", self.process.id());
        all.lines()
            .filter(|line| line.contains(&own))
            .map(String::from)
            .collect()
    }

    /// The delay that it drew at its start.
    pub fn startup_delay(&self) -> Duration {
        Duration::from_millis(eventually("the first record", || {
            self.records().first()?["after_ms"].as_u64()
        }))
    }

    pub fn signal(&self, name: &str) {
        self.node.sh(&format!("kill -{name} {}", self.process.id()));
    }
}

impl Drop for AgentProcess<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!(
                "--- agent on {}\n{}",
                self.node.name,
                self.node.plane.log(&self.log)
            );
        }
    }
}
