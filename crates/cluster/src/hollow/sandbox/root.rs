//! A sandbox has a root folder of its own, in memory. So its files can lie at any path, and none of
//! them is written to the machine's disks.

use std::{
    env, fs,
    fs::Permissions,
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::Context;
use rustix::{
    mount::{MountFlags, UnmountFlags, mount, mount_bind_recursive, unmount},
    process::pivot_root,
};

use super::SandboxSpec;

/// The new root is put together here, in the sandbox's folder.
const NEW_ROOT: &str = "root";

/// Changes to a root that has the files of `spec`, and as much of the machine as it may see.
pub fn enter(spec: &SandboxSpec) -> anyhow::Result<()> {
    let sandbox_folder = env::current_dir()?;
    fs::create_dir(NEW_ROOT)?;
    mount("tmpfs", NEW_ROOT, "tmpfs", MountFlags::empty(), None)?;
    for (path, content) in &spec.files {
        let file = make_room_for(path)?;
        fs::write(&file, content)?;
        fs::set_permissions(file, Permissions::from_mode(0o700))?;
    }
    let mut paths = match &spec.visible_paths {
        Some(paths) => paths.clone(),
        None => fs::read_dir("/")?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    // These are needed even if a file has hidden their top-level folder.
    paths.extend(spec.working_dir.clone());
    paths.extend([spec.program.clone(), sandbox_folder.clone()]);
    for path in paths.iter().filter(|path| path.is_absolute() && path.exists()) {
        show(path).with_context(|| format!("could not mount {}", path.display()))?;
    }
    env::set_current_dir(NEW_ROOT)?;
    // This puts the old root on top of the new one, from where it can be taken off.
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(env::set_current_dir(sandbox_folder)?)
}

/// Makes one of the machine's paths appear in the new root, unless something is there already.
fn show(path: &Path) -> io::Result<()> {
    let place = make_room_for(path)?;
    if place.exists() {
        return Ok(());
    }
    if path.is_symlink() {
        return symlink(fs::read_link(path)?, place);
    }
    if path.is_dir() { fs::create_dir(&place) } else { fs::write(&place, "") }?;
    Ok(mount_bind_recursive(path, place)?)
}

/// Returns the place of an absolute path in the new root, and creates its parents.
fn make_room_for(path: &Path) -> io::Result<PathBuf> {
    let place = Path::new(NEW_ROOT).join(path.strip_prefix("/").unwrap_or(path));
    fs::create_dir_all(place.parent().unwrap_or(&place))?;
    Ok(place)
}
