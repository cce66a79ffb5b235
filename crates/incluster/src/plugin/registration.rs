//! Keeps one resource registered with the kubelet, across that one's restarts.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use chipless_core::{catalogue::DeviceSet, fleet::NodeDisruptions};
use tokio::{net::UnixListener, sync::watch};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;

use super::{
    api::{
        RegisterRequest, device_plugin_server::DevicePluginServer,
        registration_client::RegistrationClient,
    },
    dial,
    service::{OPTIONS, Service},
    status::Status,
};

const POLL: Duration = Duration::from_millis(200);

/// Serves `set` in the kubelet's plugin folder, for as long as that is possible.
pub async fn advertise(
    set: &DeviceSet,
    folder: &Path,
    status: &Arc<Status>,
    disruptions: &watch::Receiver<NodeDisruptions>,
) -> io::Result<()> {
    let prefix = format!("chipless-{}-", set.resource.rsplit('/').next().unwrap_or_default());
    loop {
        for entry in fs::read_dir(folder)?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
        {
            // A restarting kubelet may get there first.
            _ = fs::remove_file(entry.path());
        }
        // A kubelet may refuse a name that it has seen, so each socket gets a new one.
        let name = format!(
            "{prefix}{}.sock",
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
        );
        let connections = UnixListenerStream::new(UnixListener::bind(folder.join(&name))?);
        let service = DevicePluginServer::new(Service {
            set: set.clone(),
            status: status.clone(),
            disruptions: disruptions.clone(),
        });
        tokio::select! {
            ended = Server::builder().serve_with_incoming(service, connections) => ended.map_err(io::Error::other)?,
            () = stay_registered(set.resource, folder, name, status) => {}
        }
        status.set_registered(set.resource, false);
    }
}

/// Registers, and returns when the kubelet has restarted.
async fn stay_registered(resource: &'static str, folder: &Path, endpoint: String, status: &Status) {
    let (own, kubelet) = (folder.join(&endpoint), folder.join("kubelet.sock"));
    let mut registered_with = None;
    while own.exists() {
        match (identity(&kubelet), registered_with) {
            (now, Some(then)) if now != Some(then) => return,
            (Some(now), None) => {
                match register(kubelet.clone(), resource, endpoint.clone()).await {
                    Ok(()) => {
                        tracing::info!("registered {resource} with the kubelet");
                        status.set_registered(resource, true);
                        registered_with = Some(now);
                    }
                    Err(error) => tracing::warn!("could not register {resource} yet: {error:#}"),
                }
            }
            _ => {}
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Tells one socket from the next at the same path, which may reuse the inode.
fn identity(socket: &Path) -> Option<(u64, i64, i64)> {
    fs::metadata(socket).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}

async fn register(kubelet: PathBuf, resource: &str, endpoint: String) -> anyhow::Result<()> {
    let request = RegisterRequest {
        version: "v1beta1".into(),
        endpoint,
        resource_name: resource.into(),
        options: Some(OPTIONS),
    };
    RegistrationClient::new(dial(&kubelet).await?).register(request).await?;
    Ok(())
}
