//! These are the gRPC services of the GCS that Ray's autoscalers call.

use std::collections::BTreeMap;

use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response};

use super::{
    GcsServer,
    api::{
        autoscaler::{autoscaler_state_service_server::*, *},
        internal_kv_gcs_service_server::*,
        node_info_gcs_service_server::*,
        node_resource_info_gcs_service_server::*,
        *,
    },
};

/// This is Ray's own status code, not gRPC's.
const NOT_FOUND: i32 = 17;

type GrpcResult<T> = Result<Response<T>, tonic::Status>;

impl GcsServer {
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
impl AutoscalerStateService for GcsServer {
    async fn get_cluster_resource_state(&self, _: Request<Empty>) -> GrpcResult<StateReply> {
        Ok(StateReply { state: Some(self.snapshot().state.clone()) }.into())
    }

    async fn report_autoscaling_state(&self, _: Request<Empty>) -> GrpcResult<Empty> {
        self.snapshot().calls.has_reported = true;
        Ok(Empty {}.into())
    }

    async fn drain_node(&self, request: Request<DrainRequest>) -> GrpcResult<DrainReply> {
        let is_accepted = self.stop(&request.get_ref().id, |status| status != NodeStatus::Running);
        Ok(DrainReply { is_accepted }.into())
    }
}

#[tonic::async_trait]
impl NodeInfoGcsService for GcsServer {
    async fn get_cluster_id(&self, _: Request<Nothing>) -> GrpcResult<ClusterId> {
        Ok(ClusterId { id: vec![1; 28] }.into())
    }

    /// The autoscaler calls this only to find where the head keeps its logs.
    async fn get_all_node_info(&self, _: Request<Nothing>) -> GrpcResult<NodeInfoList> {
        Ok(NodeInfoList {
            nodes: vec![NodeInfo { id: vec![2; 28], is_head: true, temp_dir: "/run/ray".into() }],
        }
        .into())
    }

    async fn drain_node(&self, request: Request<StopRequest>) -> GrpcResult<StopReply> {
        let mut nodes = request.into_inner().nodes;
        nodes.retain(|node| self.stop(&node.id, |_| true));
        Ok(StopReply { nodes }.into())
    }
}

#[tonic::async_trait]
impl InternalKvGcsService for GcsServer {
    async fn internal_kv_get(&self, request: Request<Key>) -> GrpcResult<Value> {
        let value = match request.get_ref().key.as_slice() {
            b"__autoscaler_v2_enabled" => {
                Value { status: None, value: if self.is_v2 { b"1" } else { b"0" }.into() }
            }
            // Autoscaler v1 reads here what `request_resources` asked for.
            b"autoscaler_resource_request" => {
                let resource_requests = self.snapshot().state.resource_requests.clone();
                let mut bundles = Vec::new();
                for Demand { bundle, count } in
                    resource_requests.into_iter().flat_map(|request| request.demands)
                {
                    bundles.extend(std::iter::repeat_n(resources_of(bundle)?, count as usize));
                }
                Value { status: None, value: serde_json::json!(bundles).to_string().into() }
            }
            _ => Value { status: Some(GcsStatus { code: NOT_FOUND }), value: Vec::new() },
        };
        Ok(value.into())
    }

    /// Autoscaler v1 ends each round by storing its status.
    async fn internal_kv_put(&self, _: Request<Nothing>) -> GrpcResult<Nothing> {
        self.snapshot().calls.has_reported |= !self.is_v2;
        Ok(Nothing {}.into())
    }

    async fn internal_kv_del(&self, _: Request<Nothing>) -> GrpcResult<Nothing> {
        Ok(Nothing {}.into())
    }
}

/// Older releases of autoscaler v1 read the same state in this form.
#[tonic::async_trait]
impl NodeResourceInfoGcsService for GcsServer {
    async fn get_all_resource_usage(&self, _: Request<Nothing>) -> GrpcResult<UsageReply> {
        let ClusterState { nodes, demands, groups, .. } = self.snapshot().state.clone();
        let usage = |NodeState { id, available, total, address, idle_ms, .. }| NodeUsage {
            id,
            available,
            total,
            address,
            idle_ms,
        };
        let mut shapes = Vec::new();
        for Demand { bundle, count } in demands {
            shapes.push(ShapeLoad { shape: resources_of(bundle)?, waiting: count.unsigned_abs() });
        }
        let nodes =
            nodes.into_iter().filter(|node| node.status() != NodeStatus::Dead).map(usage).collect();
        Ok(UsageReply { usage: Some(Usage { nodes, groups, load: Some(Load { shapes }) }) }.into())
    }
}

fn resources_of(bundle: Option<Bundle>) -> Result<BTreeMap<String, f64>, tonic::Status> {
    Ok(bundle.ok_or_else(|| tonic::Status::internal("a demand has no bundle"))?.resources)
}
