//! This script generates the gRPC code for Ray's GCS. It uses protox, so protoc is not needed.

const FOLDER: &str = "src/hollow/gcs";
const FILES: [&str; 2] = ["autoscaler.proto", "gcs.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for file in FILES {
        println!("cargo::rerun-if-changed={FOLDER}/{file}");
    }
    let descriptors = protox::compile(FILES, [FOLDER])?;
    Ok(tonic_prost_build::configure().btree_map(".").compile_fds(descriptors)?)
}
