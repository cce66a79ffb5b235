//! This is the small HTTP server that the webhook, the health endpoints and Ray's fake dashboard
//! share.

use std::convert::Infallible;

use http_body_util::{BodyExt, Limited};
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::CONTENT_TYPE,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

const MAX_BODY_BYTES: usize = 8 << 20;

pub struct HttpReply {
    status: StatusCode,
    content_type: &'static str,
    body: String,
}

impl HttpReply {
    pub fn ok(content_type: &'static str, body: String) -> Self {
        Self { status: StatusCode::OK, content_type, body }
    }

    pub fn text(status: StatusCode, text: impl std::fmt::Display) -> Self {
        Self { status, content_type: "text/plain", body: format!("{text}\n") }
    }
}

pub async fn read_body(body: Incoming) -> anyhow::Result<Bytes> {
    let whole = Limited::new(body, MAX_BODY_BYTES).collect().await;
    Ok(whole.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

/// Answers the requests on one connection until the client is done.
pub async fn serve_connection<F: Future<Output = HttpReply>>(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let reply = answer(request);
        async move {
            let HttpReply { status, content_type, body } = reply.await;
            let mut response = Response::new(body);
            *response.status_mut() = status;
            response
                .headers_mut()
                .insert(CONTENT_TYPE, hyper::header::HeaderValue::from_static(content_type));
            Ok::<_, Infallible>(response)
        }
    });
    if let Err(error) =
        http1::Builder::new().serve_connection(TokioIo::new(connection), service).await
    {
        tracing::debug!("a connection ended badly: {error}");
    }
}
