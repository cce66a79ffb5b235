//! This script generates the gRPC code for the kubelet. It uses protox, so protoc is not needed.

const FOLDER: &str = "src/plugin/proto";
const FILES: [&str; 2] = ["device_plugin.proto", "pod_resources.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for file in FILES {
        println!("cargo::rerun-if-changed={FOLDER}/{file}");
    }
    let descriptors = protox::compile(FILES, [FOLDER])?;
    Ok(tonic_prost_build::configure().btree_map(".").compile_fds(descriptors)?)
}
