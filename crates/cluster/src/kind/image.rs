//! This module builds container images locally: one of chipless itself, and one for each
//! controller that has only a program.

use std::{
    collections::BTreeSet,
    env, fs, io,
    path::{Path, PathBuf},
};

use chipless_core::driver::{Attempt, Error};
use sha2::{Digest, Sha256};

use crate::container_engine::ContainerEngine;

/// Builds chipless's own image unless the engine has it, and returns its name.
pub async fn build(engine: ContainerEngine) -> Result<String, Error> {
    let executable = env::current_exe().trying_to("find chipless's own executable")?;
    let image = image_name("chipless", &executable)?;
    if engine.has_image(&image).await {
        return Ok(image);
    }
    let build = engine.command().with_long_timeout().args(["build", "--tag", &image, "--file"]);
    if cfg!(target_os = "linux") && engine.architecture().await? == env::consts::ARCH {
        let folder = tempfile::tempdir().trying_to("make a temporary folder")?;
        write_build_context(&executable, folder.path()).trying_to("lay out the plugin's image")?;
        build.arg(folder.path().join("Dockerfile")).arg(folder.path()).run().await?;
    } else {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        if !source.join("kind/Dockerfile").exists() {
            let advice =
                "build kind/Dockerfile from a checkout, and name the image with --plugin-image";
            return Err(Error::Environment(format!(
                "chipless's source is no longer in {}: {advice}",
                source.display()
            )));
        }
        tracing::info!(
            "compiling chipless for the container engine's platform, which takes a few minutes once"
        );
        build.arg(source.join("kind/Dockerfile")).arg(source).run().await?;
    }
    Ok(image)
}

/// Builds an image of a static program unless the engine has it, and returns its name.
pub async fn of_program(
    engine: ContainerEngine,
    name: &str,
    program: &Path,
) -> Result<String, Error> {
    let image = image_name(name, program)?;
    if !engine.has_image(&image).await {
        let folder = tempfile::tempdir().trying_to("make a temporary folder")?;
        let dockerfile = "FROM scratch\nCOPY program /\nENTRYPOINT [\"/program\"]\n";
        fs::copy(program, folder.path().join("program"))
            .and_then(|_| fs::write(folder.path().join("Dockerfile"), dockerfile))
            .trying_to(format!("lay out the image of {name}"))?;
        engine.command().args(["build", "--tag", &image]).arg(folder.path()).run().await?;
    }
    Ok(image)
}

/// Returns an image name whose tag changes with the program, so that no stale image is used.
fn image_name(name: &str, program: &Path) -> Result<String, Error> {
    let digest =
        Sha256::digest(fs::read(program).trying_to(format!("read {}", program.display()))?);
    Ok(format!("localhost/{name}:{}", &format!("{digest:x}")[..16]))
}

/// Writes a build context for an image with no base. It holds this executable and its libraries.
fn write_build_context(executable: &Path, folder: &Path) -> io::Result<()> {
    let root = folder.join("root");
    fs::create_dir_all(&root)?;
    fs::copy(executable, root.join("chipless"))?;
    let mut entrypoint = vec!["/chipless".to_owned()];
    for library in loaded_libraries()? {
        let name = library.file_name().ok_or(io::ErrorKind::InvalidFilename)?.to_string_lossy();
        fs::copy(&library, root.join(&*name))?;
        if name.starts_with("ld-") {
            entrypoint.splice(..0, [format!("/{name}"), "--library-path".into(), "/".into()]);
        }
    }
    fs::write(
        folder.join("Dockerfile"),
        format!("FROM scratch\nCOPY root /\nENTRYPOINT {}\n", serde_json::json!(entrypoint)),
    )
}

fn loaded_libraries() -> io::Result<BTreeSet<PathBuf>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let files = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let is_library =
        |file: &&Path| file.file_name().is_some_and(|name| name.to_string_lossy().contains(".so."));
    Ok(files.filter(is_library).map(PathBuf::from).collect())
}
