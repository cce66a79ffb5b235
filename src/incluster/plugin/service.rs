//! The five calls of the device plugin API, answered from the catalogue.

use std::sync::Arc;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response};

use super::{api::*, status::Status};
use crate::{
    catalogue::{DeviceSet, Refusal},
    fleet::{FaultKind, Plight},
};

pub const OPTIONS: Options =
    Options { pre_start_required: false, get_preferred_allocation_available: true };

type Reply<T> = Result<Response<T>, tonic::Status>;

pub struct Service {
    pub set: DeviceSet,
    pub status: Arc<Status>,
    pub plight: watch::Receiver<Plight>,
}

#[tonic::async_trait]
impl device_plugin_server::DevicePlugin for Service {
    type ListAndWatchStream = BoxStream<'static, Result<DeviceList, tonic::Status>>;

    async fn get_device_plugin_options(&self, _: Request<Empty>) -> Reply<Options> {
        Ok(OPTIONS.into())
    }

    async fn list_and_watch(&self, _: Request<Empty>) -> Reply<Self::ListAndWatchStream> {
        let set = self.set.clone();
        // The kubelet takes the end of the stream for the end of the plugin.
        let plights = WatchStream::new(self.plight.clone()).chain(stream::pending());
        Ok(plights.map(move |plight| Ok(list(&set, &plight))).boxed().into())
    }

    async fn get_preferred_allocation(
        &self,
        request: Request<PreferenceRequest>,
    ) -> Reply<DeviceIdsByContainer> {
        let containers = request.get_ref().containers.iter().map(|wish| DeviceIds {
            ids: self.set.prefer(
                &wish.available,
                &wish.must_include,
                wish.size.try_into().unwrap_or(0),
            ),
        });
        Ok(DeviceIdsByContainer { containers: containers.collect() }.into())
    }

    async fn allocate(&self, request: Request<DeviceIdsByContainer>) -> Reply<AllocateResponse> {
        let grants =
            request.get_ref().containers.iter().map(|container| self.set.allocate(&container.ids));
        let fails = self.plight.borrow().has(FaultKind::AllocateFails);
        let grants: Result<Vec<_>, _> = if fails { Err(Refusal::Fault) } else { grants.collect() };
        self.status.count_allocation(self.set.resource, grants.is_ok());
        let grants =
            grants.map_err(|refusal| tonic::Status::invalid_argument(refusal.to_string()))?;
        let fake = |container_path| DeviceFile {
            container_path,
            host_path: "/dev/null".into(),
            permissions: "mrw".into(),
        };
        let containers = grants.into_iter().map(|grant| ContainerGrant {
            envs: grant.env,
            devices: grant.files.into_iter().map(fake).collect(),
        });
        Ok(AllocateResponse { containers: containers.collect() }.into())
    }

    async fn pre_start_container(&self, _: Request<DeviceIds>) -> Reply<Empty> {
        Ok(Empty {}.into())
    }
}

fn list(set: &DeviceSet, plight: &Plight) -> DeviceList {
    let present = set.devices.iter().take(set.good(plight.missing_chips()));
    let devices = present.enumerate().map(|(index, device)| Device {
        id: device.id.clone(),
        health: if index < set.good(plight.bad_chips()) { "Healthy" } else { "Unhealthy" }.into(),
        topology: device.numa_node.map(|id| Topology { nodes: vec![NumaNode { id }] }),
    });
    DeviceList { devices: devices.collect() }
}
