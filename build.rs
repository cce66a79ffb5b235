//! Generates the gRPC code for the kubelet and for Ray's GCS. protox stands in for protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut files = Vec::new();
    let folders = ["src/incluster/plugin/proto", "src/backend/hollow/gcs"];
    for entry in folders.into_iter().flat_map(std::fs::read_dir).flatten() {
        files.extend(
            Some(entry?.path()).filter(|file| file.extension().is_some_and(|end| end == "proto")),
        );
    }
    files.iter().for_each(|file| println!("cargo::rerun-if-changed={}", file.display()));
    Ok(tonic_prost_build::configure()
        .btree_map(".")
        .compile_fds(protox::compile(files, folders)?)?)
}
