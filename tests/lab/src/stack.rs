//! The layers between a disk and a filesystem. Dropping a [`Disk`](crate::Disk) takes down the
//! mappings on it.

use std::sync::Mutex;

use crate::host::{lock, next_number};
use crate::{Guest, eventually, unique};

/// The passphrase of every LUKS device that the lab makes.
pub const PASSPHRASE: &str = "open-sesame";

impl Guest {
    /// A loop device on a new sparse file. `options` go to `losetup`.
    pub fn loop_device(&self, bytes: u64, options: &str) -> LoopDevice {
        // The root filesystem's files end at 16 TiB.
        let directory = if bytes >> 40 == 0 {
            "/var/tmp"
        } else {
            "/dev/shm"
        };
        let file = unique(&format!("{directory}/loop"));
        let path = self.sh(format!(
            "truncate -s {bytes} {file}; losetup --find --show {options} {file}"
        ));
        LoopDevice {
            guest: self.clone(),
            path,
            file,
        }
    }

    /// Formats `device` with LUKS and opens it: `guest.luks(device, "--type luks1", "")`.
    /// Returns the mapping's path.
    pub fn luks(&self, device: &str, format_options: &str, open_options: &str) -> String {
        let name = unique("crypt");
        self.sh(format!(
            "printf {PASSPHRASE} | cryptsetup luksFormat -q --key-file - --pbkdf pbkdf2 \
                 --pbkdf-force-iterations 1000 {format_options} {device}
             printf {PASSPHRASE} | cryptsetup open --key-file - {open_options} {device} {name}"
        ));
        format!("/dev/mapper/{name}")
    }

    /// Writes a partition table from an `sfdisk` script, such as `"label: gpt\n,64M\n,"`.
    /// Returns the partitions' paths.
    pub fn partition(&self, device: &str, script: &str) -> Vec<String> {
        let listed = self.sh(format!(
            "sfdisk -q --lock {device} <<'TABLE'\n{script}\nTABLE
             partitions=$(sfdisk -q -l -o device {device} | grep ^/)
             udevadm settle; udevadm wait --timeout=60 $partitions; echo \"$partitions\""
        ));
        listed.lines().map(|line| line.trim().to_owned()).collect()
    }

    /// An NVMe namespace, served over the guest's loopback and reached by `paths` controllers with
    /// native multipath. It keeps its old size until a controller is rescanned.
    pub fn nvme(&self, bytes: u64, paths: u16) -> NvmeDisk {
        // Controllers are numbered as they come, and are told apart here by order of arrival,
        // so the lock is held throughout.
        static LAST_PORT: Mutex<u16> = Mutex::new(10_000);
        let mut last_port = lock(&LAST_PORT);
        let number = next_number();
        let (name, file) = (format!("nvme-{number}"), format!("/var/tmp/nvme-{number}"));
        let first_port = *last_port + 1;
        *last_port += paths;
        let ports = (first_port..=*last_port)
            .map(|port| port.to_string())
            .collect::<Vec<_>>()
            .join(" ");
        self.sh(format!(
            "modprobe -a nvmet-tcp nvme-tcp
             mountpoint -q /sys/kernel/config || mount -t configfs config /sys/kernel/config
             cd /sys/kernel/config/nvmet; target=$PWD/subsystems/{name}
             truncate -s {bytes} {file}
             mkdir $target $target/namespaces/1
             echo 1 >$target/attr_allow_any_host
             echo -n {file} >$target/namespaces/1/device_path
             echo 1 >$target/namespaces/1/buffered_io
             echo 1 >$target/namespaces/1/enable
             for port in {ports}; do
                 mkdir ports/$port
                 echo tcp >ports/$port/addr_trtype; echo ipv4 >ports/$port/addr_adrfam
                 echo 127.0.0.1 >ports/$port/addr_traddr; echo $port >ports/$port/addr_trsvcid
                 ln -s $target ports/$port/subsystems/
                 nvme connect -t tcp -a 127.0.0.1 -s $port -n {name} -i 1 -k 120
             done"
        ));
        let subsystem =
            format!("$(dirname $(grep -lx {name} /sys/class/nvme-subsystem/*/subsysnqn))");
        let path = eventually("the NVMe namespace", || {
            let found = self.run(format!("cd {subsystem}; ls -d /dev/$(ls -d nvme*n1)"));
            found.success().then(|| found.stdout.trim().to_owned())
        });
        // Linux's target announces a new size as soon as anyone asks for it. Many arrays do not.
        self.sh(format!(
            "cd {subsystem}
             for controller in $(ls -d nvme* | grep -v n1$); do
                 nvme set-feature /dev/$controller -f 0x0b -v 0
             done"
        ));
        NvmeDisk {
            guest: self.clone(),
            name,
            file,
            path,
        }
    }
}

/// A loop device and its file. Dropping it detaches the one and removes the other.
pub struct LoopDevice {
    guest: Guest,
    path: String,
    file: String,
}

impl LoopDevice {
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    /// Changes the file's length. The device keeps its size until it is refreshed.
    pub fn resize(&self, bytes: u64) {
        self.guest.sh(format!("truncate -s {bytes} {}", self.file));
    }
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let Self { path, file, .. } = self;
        self.guest.clean_up(format!(
            "umount -l -A {path} || :; losetup -d {path}; rm -f {file}"
        ));
    }
}

/// An NVMe namespace. Dropping it disconnects it.
pub struct NvmeDisk {
    guest: Guest,
    name: String,
    file: String,
    path: String,
}

impl NvmeDisk {
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Changes the size at the target.
    pub fn resize(&self, bytes: u64) {
        self.guest.sh(format!("truncate -s {bytes} {}", self.file));
    }

    /// Adds a second namespace to its subsystem. Returns the device, and its file at the target.
    pub fn add_sibling(&self, bytes: u64) -> (String, String) {
        let (name, file) = (&self.name, format!("{}.sibling", self.file));
        self.guest.sh(format!(
            "truncate -s {bytes} {file}; cd /sys/kernel/config/nvmet/subsystems/{name}/namespaces; mkdir 2
             echo -n {file} >2/device_path; echo 1 >2/buffered_io; echo 1 >2/enable"
        ));
        let path = format!("{}2", self.path.trim_end_matches('1'));
        self.guest.sh(format!(
            "echo 1 | tee /sys/block/$(basename {})/device/nvme*/rescan_controller
             until [ -b {path} ]; do sleep 0.1; done",
            self.path
        ));
        (path, file)
    }
}

impl Drop for NvmeDisk {
    fn drop(&mut self) {
        let Self {
            name, file, path, ..
        } = self;
        self.guest.clean_up(format!(
            "umount -l -A {path} || :; nvme disconnect -n {name}; rm -f {file} {file}.sibling"
        ));
    }
}
