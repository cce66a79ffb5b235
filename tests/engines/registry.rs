//! An image registry on loopback. Under any name, it has one small image for two platforms.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// No test runs on this, so an engine pulls none of its files.
pub const OTHER_ARCHITECTURE: &str = "s390x";

pub struct Registry {
    pub address: SocketAddr,
    /// This gets the path of each request.
    pub requests: mpsc::Receiver<String>,
}

/// The media type and the content of each file, by its digest.
#[derive(Default)]
struct Files(BTreeMap<String, (String, Vec<u8>)>);

impl Registry {
    pub fn start() -> Self {
        let mut files = Files::default();
        let manifests = ["amd64", "arm64", OTHER_ARCHITECTURE].map(|it| files.add_image(it));
        let index = files.add_json("index", json!({"manifests": manifests}));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, requests) = mpsc::channel();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let path = files.answer(connection, index["digest"].as_str().unwrap());
                _ = path.map(|path| sender.send(path));
            }
        });
        Self { address, requests }
    }
}

impl Files {
    fn add(&mut self, media_type: String, content: Vec<u8>) -> Value {
        let digest = format!("sha256:{:x}", Sha256::digest(&content));
        let descriptor = json!({"mediaType": media_type, "digest": digest, "size": content.len()});
        self.0.insert(digest, (media_type, content));
        descriptor
    }

    fn add_json(&mut self, kind: &str, mut content: Value) -> Value {
        let media_type = format!("application/vnd.oci.image.{kind}.v1+json");
        json_patch::merge(&mut content, &json!({"schemaVersion": 2, "mediaType": media_type}));
        self.add(media_type, content.to_string().into())
    }

    fn add_image(&mut self, architecture: &str) -> Value {
        let mut layer = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        layer.append_data(&mut header, architecture, &[][..]).unwrap();
        let layer =
            self.add("application/vnd.oci.image.layer.v1.tar".into(), layer.into_inner().unwrap());
        let platform = json!({"os": "linux", "architecture": architecture});
        let mut config = platform.clone();
        config["rootfs"] = json!({"type": "layers", "diff_ids": [layer["digest"]]});
        let config = self.add_json("config", config);
        let mut manifest = self.add_json("manifest", json!({"config": config, "layers": [layer]}));
        manifest["platform"] = platform;
        manifest
    }

    /// Returns the path that was asked for. Any tag means `index`.
    fn answer(&self, mut connection: TcpStream, index: &str) -> Option<String> {
        const TLS_HANDSHAKE: u8 = 0x16;
        let mut reader = BufReader::new(&connection);
        // An engine tries HTTPS first.
        if reader.fill_buf().ok()?.first() == Some(&TLS_HANDSHAKE) {
            _ = connection.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
            return None;
        }
        let lines: Vec<_> =
            reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = lines.first()?.split([' ', '?']);
        let (method, path) = (words.next()?, words.next()?);
        let digest =
            path.rsplit('/').next().filter(|it| it.starts_with("sha256:")).unwrap_or(index);
        let (media_type, content) = self.0.get(digest)?;
        let is_missing = path.contains("/referrers/") || path.contains("/missing/");
        let status = if is_missing { "404 Not Found" } else { "200 OK" };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {media_type}\r\nContent-Length: {}\r\n\
             Docker-Content-Digest: {digest}\r\nConnection: close\r\n\r\n",
            content.len()
        );
        let body: &[u8] = if method == "HEAD" { &[] } else { content };
        connection.write_all(&[head.as_bytes(), body].concat()).ok()?;
        Some(path.into())
    }
}
