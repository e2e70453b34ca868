//! The calls, carried out as each volume's script says.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use prost::Message;
use volgrow_lab::wire::{CsiScript, csi_dir};
use volgrow_lab::{Expand, eventually};

use crate::grpc::Status;
use crate::messages::{
    AnyVolumeRequest, Capabilities, Capability, ExpandVolume, NodeInfo, Publish, Rpc, Stage, Undo,
};

const STAGE_UNSTAGE_VOLUME: i32 = 1;
const EXPAND_VOLUME: i32 = 3;

const GROW_TOOL: &str = r#"
grow_tool() {
    [ -d "$VOLUME_PATH" ] || return 0
    case $(stat --file-system --format=%T "$VOLUME_PATH") in
    ext*) resize2fs "$DEVICE" ;;
    xfs) xfs_growfs -d "$VOLUME_PATH" ;;
    btrfs) btrfs filesystem resize max "$VOLUME_PATH" ;;
    esac
}
"#;

#[derive(Clone)]
pub struct Driver {
    pub node: String,
}

impl Driver {
    /// Returns the encoded response.
    pub fn call(&self, method: &str, request: &[u8]) -> Result<Vec<u8>, Status> {
        Ok(match method {
            "NodeGetInfo" => NodeInfo {
                node_id: self.node.clone(),
            }
            .encode_to_vec(),
            "NodeGetCapabilities" => {
                let capabilities = [STAGE_UNSTAGE_VOLUME, EXPAND_VOLUME].map(|kind| Capability {
                    rpc: Some(Rpc { kind }),
                });
                Capabilities {
                    capabilities: capabilities.into(),
                }
                .encode_to_vec()
            }
            _ => volume_call(method, request).map(|()| Vec::new())?,
        })
    }
}

fn volume_call(method: &str, request: &[u8]) -> Result<(), Status> {
    let dir = csi_dir(&AnyVolumeRequest::decode(request)?.volume_id);
    let mut calls = File::options()
        .create(true)
        .append(true)
        .open(format!("{dir}/calls"))?;
    // The test may be rewriting the script just now.
    let script: CsiScript = eventually("the volume's script", || {
        serde_json::from_slice(&fs::read(format!("{dir}/script")).ok()?).ok()
    });
    calls.write_all(format!("{method}\n").as_bytes())?;
    match method {
        "NodeStageVolume" => stage(&script, Stage::decode(request)?),
        "NodePublishVolume" => publish(&script, Publish::decode(request)?),
        "NodeUnstageVolume" => unmount(&Undo::decode(request)?.path),
        "NodeUnpublishVolume" => {
            let path = Undo::decode(request)?.path;
            unmount(&path)?;
            shell(r#"rm -df "$TARGET""#, &[("TARGET", &path)])
        }
        "NodeExpandVolume" => expand(&script, ExpandVolume::decode(request)?),
        _ => Err(Status::new(Status::UNIMPLEMENTED, method)),
    }
}

fn stage(script: &CsiScript, request: Stage) -> Result<(), Status> {
    let Some(mut mount) = request.capability.and_then(|capability| capability.mount) else {
        return Ok(());
    };
    let is_directory = fs::metadata(&script.path)?.is_dir();
    mount
        .mount_flags
        .push(if is_directory { "bind" } else { "defaults" }.into());
    mount_once(
        &script.path,
        &request.staging_target_path,
        &mount.mount_flags.join(","),
    )
}

fn publish(script: &CsiScript, request: Publish) -> Result<(), Status> {
    if script.refuse_publish {
        return Err(Status::new(Status::INTERNAL, "the test refuses to publish"));
    }
    let (target, options) = (
        &request.target_path,
        if request.readonly { "bind,ro" } else { "bind" },
    );
    if request
        .capability
        .is_some_and(|capability| capability.mount.is_some())
    {
        fs::create_dir_all(target)?;
        let source = format!("{}/{}", request.staging_target_path, script.subtree);
        return mount_once(&source, target, options);
    }
    if !fs::exists(target)? {
        File::create(target)?;
    }
    mount_once(&script.path, target, options)
}

fn expand(script: &CsiScript, request: ExpandVolume) -> Result<(), Status> {
    std::thread::sleep(script.expand_delay);
    let commands = match &script.expand {
        Expand::GrowTool => "grow_tool",
        Expand::Nothing => return Ok(()),
        Expand::Fail(code) => return Err(Status::new(*code, "the test refuses to expand")),
        Expand::Script(commands) => commands,
    };
    let bytes = request
        .capacity_range
        .map_or(0, |range| range.required_bytes)
        .to_string();
    let variables = [
        ("DEVICE", &*script.path),
        ("VOLUME_PATH", &request.volume_path),
        ("BYTES", &bytes),
    ];
    shell(&format!("{GROW_TOOL}{commands}"), &variables)
}

fn mount_once(source: &str, target: &str, options: &str) -> Result<(), Status> {
    let variables = [("SOURCE", source), ("TARGET", target), ("OPTIONS", options)];
    shell(
        r#"mountpoint -q "$TARGET" || mount -o "$OPTIONS" "$SOURCE" "$TARGET""#,
        &variables,
    )
}

fn unmount(target: &str) -> Result<(), Status> {
    shell(
        r#"umount "$TARGET" || ! mountpoint -q "$TARGET""#,
        &[("TARGET", target)],
    )
}

fn shell(script: &str, variables: &[(&str, &str)]) -> Result<(), Status> {
    let output = Command::new("bash")
        .args(["-ec", script])
        .envs(variables.iter().copied())
        .output()?;
    if !output.status.success() {
        return Err(Status::new(
            Status::INTERNAL,
            String::from_utf8_lossy(&output.stderr),
        ));
    }
    Ok(())
}
