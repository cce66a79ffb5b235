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

const PLUGIN: &str = "chipless";
const TAG_LENGTH: usize = 16;

/// Makes the plugin's image unless the engine has it, and returns its name.
pub async fn of_plugin(engine: ContainerEngine) -> Result<String, Error> {
    let program = plugin_program().trying_to("find chipless's own executable")?;
    if cfg!(target_os = "linux") && engine.architecture().await? == env::consts::ARCH {
        return of_program(engine, PLUGIN, &program).await;
    }
    let image = image_name(PLUGIN, &fs::read(&program).trying_to("read chipless's executable")?);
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
    prune_all_but(engine, &image).await?;
    Ok(image)
}

/// Makes an image of a program and its libraries unless the engine has it, and returns its name.
pub async fn of_program(
    engine: ContainerEngine,
    name: &str,
    program: &Path,
) -> Result<String, Error> {
    let mut files = BTreeMap::from([(name.to_owned(), program.to_owned())]);
    let mut entrypoint = vec![format!("/{name}")];
    if let Some(loader) = executable::loader_of(program)? {
        files.extend(executable::libraries_of(program, &loader).await?);
        files.insert("ld.so".into(), loader);
        entrypoint.splice(..0, ["/ld.so", "--library-path", "/"].map(String::from));
    }
    let layer = archive(&files).trying_to(format!("lay out the image of {name}"))?;
    let image = image_name(name, &layer);
    if !engine.has_image(&image).await {
        // An import needs no builder, and no folder that the engine can see.
        let change = format!("--change=ENTRYPOINT {}", json!(entrypoint));
        engine.command().args(["import", &change, "-", &image]).input(layer).run().await?;
        prune_all_but(engine, &image).await?;
    }
    Ok(image)
}

/// Returns the small program that is installed beside chipless. Failing that, chipless itself has
/// the same commands.
fn plugin_program() -> io::Result<PathBuf> {
    let own = env::current_exe()?;
    let small = own.with_file_name("chipless-plugin");
    // `cargo run` rebuilds only chipless, so the other might be stale.
    Ok(if small.is_file() && env::var_os("CARGO").is_none() { small } else { own })
}

/// Returns a tar archive of files that any user can run. It depends only on their content.
fn archive(files: &BTreeMap<String, PathBuf>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, file) in files {
        let content = fs::read(file)?;
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, name, &*content)?;
    }
    archive.into_inner()
}

/// Returns an image name whose tag changes with the content, so that no stale image is used.
fn image_name(name: &str, content: &[u8]) -> String {
    format!("localhost/{name}:{}", &format!("{:x}", Sha256::digest(content))[..TAG_LENGTH])
}

/// Removes the images that earlier builds of the same program left. A tag that a person chose does
/// not look like a digest, and stays.
async fn prune_all_but(engine: ContainerEngine, image: &str) -> Result<(), Error> {
    let prefix = &image[..image.len() - TAG_LENGTH];
    let is_ours = |other: &&str| {
        other.strip_prefix(prefix).is_some_and(|tag| {
            tag.len() == TAG_LENGTH && tag.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    let all = engine.command().args(["images", "--format={{.Repository}}:{{.Tag}}"]).run().await?;
    for old in all.lines().filter(is_ours).filter(|other| *other != image) {
        // The engine refuses to remove an image that a container uses.
        if let Err(error) = engine.command().args(["rmi", old]).run().await {
            tracing::debug!("keeping {old}: {error}");
        }
    }
    Ok(())
}
