//! The images that chipless makes on the spot: its own, and those of add-ons.

use std::{
    collections::BTreeSet,
    env, fs, io,
    path::{Path, PathBuf},
};

use chipless_core::driver::{Attempt, Error};
use sha2::{Digest, Sha256};

use crate::container_engine::ContainerEngine;

/// Makes the image unless the engine has it, and returns its name.
pub async fn build(engine: ContainerEngine) -> Result<String, Error> {
    let executable = env::current_exe().trying_to("find chipless's own executable")?;
    let image = name_for("chipless", &executable)?;
    if engine.has_image(&image).await {
        return Ok(image);
    }
    let build = engine.tool().with_long_timeout().args(["build", "--tag", &image, "--file"]);
    if cfg!(target_os = "linux") && engine.architecture().await? == env::consts::ARCH {
        let folder = tempfile::tempdir().trying_to("make a temporary folder")?;
        pack_self(&executable, folder.path()).trying_to("lay out the plugin's image")?;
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

/// The same for a static program that was built on this machine.
pub async fn of_program(
    engine: ContainerEngine,
    name: &str,
    program: &Path,
) -> Result<String, Error> {
    let image = name_for(name, program)?;
    if !engine.has_image(&image).await {
        let folder = tempfile::tempdir().trying_to("make a temporary folder")?;
        let dockerfile = "FROM scratch\nCOPY program /\nENTRYPOINT [\"/program\"]\n";
        fs::copy(program, folder.path().join("program"))
            .and_then(|_| fs::write(folder.path().join("Dockerfile"), dockerfile))
            .trying_to(format!("lay out the image of {name}"))?;
        engine.tool().args(["build", "--tag", &image]).arg(folder.path()).run().await?;
    }
    Ok(image)
}

/// It changes with the program, so that no stale image is used.
fn name_for(name: &str, program: &Path) -> Result<String, Error> {
    let digest =
        Sha256::digest(fs::read(program).trying_to(format!("read {}", program.display()))?);
    Ok(format!("localhost/{name}:{}", &format!("{digest:x}")[..16]))
}

/// An image of this very executable, with no base. Unless it is static, its libraries go in too.
fn pack_self(executable: &Path, folder: &Path) -> io::Result<()> {
    let root = folder.join("root");
    fs::create_dir_all(&root)?;
    fs::copy(executable, root.join("chipless"))?;
    let mut entrypoint = vec!["/chipless".to_owned()];
    for library in loaded_libraries()? {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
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
