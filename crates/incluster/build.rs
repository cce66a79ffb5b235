//! This script generates the gRPC code for the kubelet, and compiles the fake NVML library. It uses
//! protox, so protoc is not needed.

use std::{env, error::Error, fs, path::PathBuf, process::Command};

const PROTO_FOLDER: &str = "src/plugin/proto";
const PROTO_FILES: [&str; 2] = ["device_plugin.proto", "pod_resources.proto"];
const NVML_SOURCE: &str = "nvidia/nvml.rs";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROTO_FOLDER}");
    println!("cargo::rerun-if-changed={NVML_SOURCE}");
    let descriptors = protox::compile(PROTO_FILES, [PROTO_FOLDER])?;
    tonic_prost_build::configure().btree_map(".").compile_fds(descriptors)?;
    compile_nvml()
}

/// Cargo cannot make one crate embed another's shared library, so this calls rustc itself.
fn compile_nvml() -> Result<(), Box<dyn Error>> {
    let library = PathBuf::from(env::var("OUT_DIR")?).join("libnvidia-ml.so.1");
    // The plugin runs only on Linux. Other systems compile it again, inside the container engine.
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(fs::write(library, "")?);
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([NVML_SOURCE, "--edition=2024", "--crate-type=cdylib", "-o"]).arg(library);
    rustc.args(["--target", &env::var("TARGET")?]);
    rustc.args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["-Ctarget-feature=-crt-static", "-Clink-arg=-nostdlib"]);
    rustc.arg("-Clink-arg=-Wl,-soname,libnvidia-ml.so.1");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if !rustc.status()?.success() {
        return Err(format!("could not compile {NVML_SOURCE}").into());
    }
    Ok(())
}
