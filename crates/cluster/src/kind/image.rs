//! This module makes container images locally: one for the device plugin and the webhook, and one
//! for each controller that has only a program.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
};

use chipless_core::driver::{Attempt, Error};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{container_engine::ContainerEngine, executable};

pub const PLUGIN: &str = "chipless";
const TAG_LENGTH: usize = 16;

/// An image that the engine never stores, so that it leaves nothing behind, and no other run can
/// replace or remove it.
pub struct PackedImage {
    pub name: String,
    /// The image in the format of `docker save`.
    pub archive: Vec<u8>,
}

impl PackedImage {
    /// Packs a program with its libraries.
    pub async fn of_program(name: &str, program: &Path, architecture: &str) -> Result<Self, Error> {
        let mut files = BTreeMap::from([(name.to_owned(), program.to_owned())]);
        let mut entrypoint = vec![format!("/{name}")];
        if let Some(loader) = executable::loader_of(program)? {
            files.extend(executable::libraries_of(program, &loader).await?);
            files.insert("ld.so".into(), loader);
            entrypoint.splice(..0, ["/ld.so", "--library-path", "/"].map(String::from));
        }
        Self::of_files(name, &files, &entrypoint, architecture)
            .trying_to(format!("lay out the image of {name}"))
    }

    fn of_files(
        name: &str,
        files: &BTreeMap<String, PathBuf>,
        entrypoint: &[String],
        architecture: &str,
    ) -> io::Result<Self> {
        let contents = files.iter().map(|(name, file)| Ok((name.as_str(), fs::read(file)?)));
        let layer = tar_of(contents.collect::<io::Result<_>>()?)?;
        let digest = digest_of(&layer);
        let name = image_name(name, &digest);
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": {"Entrypoint": entrypoint},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        });
        let manifest =
            json!([{"RepoTags": [name], "Config": "config.json", "Layers": ["layer.tar"]}]);
        let archive = tar_of(vec![
            ("manifest.json", manifest.to_string().into()),
            ("config.json", config.to_string().into()),
            ("layer.tar", layer),
        ])?;
        Ok(Self { name, archive })
    }
}

/// Returns whether this build of chipless can run in containers of an architecture.
pub fn can_run_on(architecture: &str) -> bool {
    let as_rust_spells_it = architecture.replace("amd64", "x86_64").replace("arm64", "aarch64");
    cfg!(target_os = "linux") && as_rust_spells_it == env::consts::ARCH
}

/// Compiles the plugin's image inside the engine unless it has it, and returns its name.
pub async fn build_plugin(engine: ContainerEngine, program: &Path) -> Result<String, Error> {
    let content = fs::read(program).trying_to("read chipless's executable")?;
    let image = image_name(PLUGIN, &digest_of(&content));
    if engine.has_image(&image).await {
        return Ok(image);
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    if !source.join("kind/Dockerfile").exists() {
        return Err(Error::Environment(format!(
            "chipless's source is no longer in {}: \
             build kind/Dockerfile from a checkout, and name the image with --plugin-image",
            source.display()
        )));
    }
    tracing::info!(
        "compiling chipless for the container engine's platform, which takes a few minutes once"
    );
    let build = ["build", "--build-arg=PROGRAM=chipless-plugin", "--tag", &image, "--file"];
    let build = engine.command().with_long_timeout().args(build);
    build.arg(source.join("kind/Dockerfile")).arg(source).run().await?;
    Ok(image)
}

/// Returns the small program that is installed beside chipless. Failing that, chipless itself has
/// the same commands.
pub fn plugin_program() -> io::Result<PathBuf> {
    let own = env::current_exe()?;
    let small = own.with_file_name("chipless-plugin");
    // `cargo run` rebuilds only chipless, so the other might be stale.
    Ok(if small.is_file() && env::var_os("CARGO").is_none() { small } else { own })
}

/// Returns a tar archive of files that any user can run. It depends only on their content.
fn tar_of(files: Vec<(&str, Vec<u8>)>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, name, &*content)?;
    }
    archive.into_inner()
}

fn digest_of(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}

/// Returns an image name whose tag changes with the content, so that no stale image is used.
fn image_name(name: &str, digest: &str) -> String {
    format!("localhost/{name}:{}", &digest[..TAG_LENGTH])
}
