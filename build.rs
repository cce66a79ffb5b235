//! Generates the gRPC code for the kubelet's two APIs. protox stands in for protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = "src/incluster/plugin/proto";
    println!("cargo::rerun-if-changed={folder}");
    let descriptors = protox::compile(["device_plugin.proto", "pod_resources.proto"], [folder])?;
    Ok(tonic_prost_build::configure().btree_map(".").compile_fds(descriptors)?)
}
