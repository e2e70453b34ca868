//! The fields of CSI v1 and of kubelet's plugin registration that this driver uses.

use prost::Message;

#[derive(Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub endpoint: String,
    #[prost(string, repeated, tag = "4")]
    pub supported_versions: Vec<String>,
}

#[derive(Message)]
pub struct NodeInfo {
    #[prost(string, tag = "1")]
    pub node_id: String,
}

#[derive(Message)]
pub struct Capabilities {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<Capability>,
}

#[derive(Message)]
pub struct Capability {
    #[prost(message, optional, tag = "1")]
    pub rpc: Option<Rpc>,
}

#[derive(Message)]
pub struct Rpc {
    #[prost(int32, tag = "1")]
    pub kind: i32,
}

/// Every request about a volume starts so.
#[derive(Message)]
pub struct AnyVolumeRequest {
    #[prost(string, tag = "1")]
    pub volume_id: String,
}

#[derive(Message)]
pub struct Stage {
    #[prost(string, tag = "3")]
    pub staging_target_path: String,
    #[prost(message, optional, tag = "4")]
    pub capability: Option<VolumeCapability>,
}

#[derive(Message)]
pub struct Publish {
    #[prost(string, tag = "3")]
    pub staging_target_path: String,
    #[prost(string, tag = "4")]
    pub target_path: String,
    #[prost(message, optional, tag = "5")]
    pub capability: Option<VolumeCapability>,
    #[prost(bool, tag = "6")]
    pub readonly: bool,
}

/// Unstage and unpublish.
#[derive(Message)]
pub struct Undo {
    #[prost(string, tag = "2")]
    pub path: String,
}

#[derive(Message)]
pub struct ExpandVolume {
    #[prost(string, tag = "2")]
    pub volume_path: String,
    #[prost(message, optional, tag = "3")]
    pub capacity_range: Option<CapacityRange>,
}

#[derive(Message)]
pub struct CapacityRange {
    #[prost(int64, tag = "1")]
    pub required_bytes: i64,
}

/// A block volume has no `mount`.
#[derive(Message)]
pub struct VolumeCapability {
    #[prost(message, optional, tag = "2")]
    pub mount: Option<Mount>,
}

#[derive(Message)]
pub struct Mount {
    #[prost(string, repeated, tag = "2")]
    pub mount_flags: Vec<String>,
}
