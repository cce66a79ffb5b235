//! This module makes a control plane's certificate, keys, token and kubeconfig.

use std::{fs, path::Path};

use chipless_core::catalogue::stable_hex;
use k8s_openapi::ByteString;
use serde_json::json;

pub struct Credentials {
    /// The API server's certificate, as PEM.
    pub certificate: String,
    pub admin_token: String,
}

/// Writes new credentials into `folder`, for an API server on `port`.
pub fn write(folder: &Path, port: u16) -> anyhow::Result<Credentials> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let accounts = rcgen::KeyPair::generate()?;
    let token = stable_hex(&rcgen::KeyPair::generate()?.serialize_pem(), 64);

    for (name, content) in [
        ("ca.crt", identity.cert.pem()),
        ("tls.key", identity.signing_key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens", format!("{token},admin,admin,system:masters\n")),
        ("kubeconfig", kubeconfig(port, &identity.cert.pem(), &token)),
    ] {
        fs::write(folder.join(name), content)?;
    }
    Ok(Credentials { certificate: identity.cert.pem(), admin_token: token })
}

/// Returns the text of a kubeconfig for an API server on loopback.
pub fn kubeconfig(port: u16, certificate: &str, token: &str) -> String {
    let cluster = json!({
        "server": format!("https://127.0.0.1:{port}"),
        "certificate-authority-data": ByteString(certificate.into()),
    });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "hollow", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "hollow", "context": {"cluster": "hollow", "user": "admin"}}],
        "current-context": "hollow",
    });
    config.to_string()
}
