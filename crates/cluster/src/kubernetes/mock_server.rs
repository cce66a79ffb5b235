//! A [`MockServer`] stands in for an API server in tests, and sends whatever bytes a test wants.

use kube::Config;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

pub struct MockServer(TcpListener);

impl MockServer {
    pub async fn start() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    pub fn config(&self) -> Config {
        Config::new(format!("http://{}", self.0.local_addr().unwrap()).parse().unwrap())
    }

    /// Answers the next request, whose first line must contain `asked`, and ends its connection.
    pub async fn answer(&self, asked: &str, reply: &str) {
        let mut lines = BufReader::new(self.0.accept().await.unwrap().0).lines();
        assert!(lines.next_line().await.unwrap().unwrap().contains(asked));
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
        lines.get_mut().shutdown().await.unwrap();
        // Closing before the request's body is read would reset the connection.
        while let Ok(Some(_)) = lines.next_line().await {}
    }
}
