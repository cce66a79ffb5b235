use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response};

use super::{
    Server,
    api::{
        autoscaler::{autoscaler_state_service_server::*, *},
        internal_kv_gcs_service_server::*,
        node_info_gcs_service_server::*,
        node_resource_info_gcs_service_server::*,
        *,
    },
};

const NOT_FOUND: i32 = 17;

type Reply<T> = Result<Response<T>, tonic::Status>;

impl Server {
    pub async fn serve(self, listener: UnixListener) {
        let services = tonic::transport::Server::builder()
            .add_service(NodeInfoGcsServiceServer::new(self.clone()))
            .add_service(InternalKvGcsServiceServer::new(self.clone()))
            .add_service(NodeResourceInfoGcsServiceServer::new(self.clone()))
            .add_service(AutoscalerStateServiceServer::new(self));
        if let Err(error) = services.serve_with_incoming(UnixListenerStream::new(listener)).await {
            tracing::warn!("the fake GCS stopped: {error}");
        }
    }
}

#[tonic::async_trait]
impl AutoscalerStateService for Server {
    async fn get_cluster_resource_state(&self, _: Request<Empty>) -> Reply<StateReply> {
        Ok(StateReply { state: Some(self.view().state.clone()) }.into())
    }

    async fn report_autoscaling_state(&self, _: Request<Empty>) -> Reply<Empty> {
        self.view().asked.reported = true;
        Ok(Empty {}.into())
    }

    async fn drain_node(&self, request: Request<DrainRequest>) -> Reply<DrainReply> {
        Ok(DrainReply {
            is_accepted: self.stop(&request.get_ref().id, |status| status != NodeStatus::Running),
        }
        .into())
    }
}

#[tonic::async_trait]
impl NodeInfoGcsService for Server {
    async fn get_cluster_id(&self, _: Request<Nothing>) -> Reply<ClusterId> {
        Ok(ClusterId { id: vec![1; 28] }.into())
    }

    /// Asked only to find where the head keeps its logs.
    async fn get_all_node_info(&self, _: Request<Nothing>) -> Reply<NodeInfoList> {
        Ok(NodeInfoList {
            nodes: vec![NodeInfo { id: vec![2; 28], is_head: true, temp_dir: "/run/ray".into() }],
        }
        .into())
    }

    async fn drain_node(&self, request: Request<StopRequest>) -> Reply<StopReply> {
        let mut nodes = request.into_inner().nodes;
        nodes.retain(|node| self.stop(&node.id, |_| true));
        Ok(StopReply { nodes }.into())
    }
}

#[tonic::async_trait]
impl InternalKvGcsService for Server {
    async fn internal_kv_get(&self, request: Request<Key>) -> Reply<Value> {
        let value = match request.get_ref().key.as_slice() {
            b"__autoscaler_v2_enabled" => {
                Value { status: None, value: if self.is_v2 { b"1" } else { b"0" }.into() }
            }
            // Where autoscaler v1 reads what `request_resources` asked for.
            b"autoscaler_resource_request" => {
                let resource_requests = self.view().state.resource_requests.clone();
                let bundles = resource_requests
                    .into_iter()
                    .flat_map(|requested_resources| requested_resources.demands)
                    .flat_map(|Demand { bundle, count }| {
                        std::iter::repeat_n(bundle.unwrap_or_default().resources, count as usize)
                    });
                Value {
                    status: None,
                    value: serde_json::json!(Vec::from_iter(bundles)).to_string().into(),
                }
            }
            _ => Value { status: Some(GcsStatus { code: NOT_FOUND }), value: Vec::new() },
        };
        Ok(value.into())
    }

    /// Autoscaler v1 ends each round by storing its status.
    async fn internal_kv_put(&self, _: Request<Nothing>) -> Reply<Nothing> {
        self.view().asked.reported |= !self.is_v2;
        Ok(Nothing {}.into())
    }

    async fn internal_kv_del(&self, _: Request<Nothing>) -> Reply<Nothing> {
        Ok(Nothing {}.into())
    }
}

/// Older releases of autoscaler v1 read the same state in this form.
#[tonic::async_trait]
impl NodeResourceInfoGcsService for Server {
    async fn get_all_resource_usage(&self, _: Request<Nothing>) -> Reply<UsageReply> {
        let ClusterState { nodes, demands, groups, .. } = self.view().state.clone();
        let usage = |NodeState { id, available, total, address, idle_ms, .. }| NodeUsage {
            id,
            available,
            total,
            address,
            idle_ms,
        };
        let load = |Demand { bundle, count }| ShapeLoad {
            shape: bundle.unwrap_or_default().resources,
            waiting: count.unsigned_abs(),
        };
        let nodes =
            nodes.into_iter().filter(|node| node.status() != NodeStatus::Dead).map(usage).collect();
        Ok(UsageReply {
            usage: Some(Usage {
                nodes,
                groups,
                load: Some(Load { shapes: demands.into_iter().map(load).collect() }),
            }),
        }
        .into())
    }
}
