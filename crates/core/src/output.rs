//! Writes the files that hold chipless's results, and chooses their paths.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    path,
    path::{Path, PathBuf},
};

/// Writes a file atomically, so that a reader never sees a part of it.
pub fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    if is_a_stream(path) {
        return File::options().append(true).open(path)?.write_all(text.as_bytes());
    }
    let path = resolved(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut temporary = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    temporary.write_all(text.as_bytes())?;
    temporary.persist(&path)?;
    Ok(())
}

/// Returns whether a path is a pipe, a device or an open descriptor. These are appended to, and
/// never replaced.
pub fn is_a_stream(path: &Path) -> bool {
    let is_a_descriptor = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"]
        .iter()
        .any(|prefix| path.starts_with(prefix));
    is_a_descriptor
        || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Returns the absolute form of a path with its links followed. The path need not exist yet.
pub fn resolved(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in path::absolute(path)?.components() {
        if part == path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}

/// Returns the path of `file` relative to a folder of results, which stays valid if both are moved
/// together.
pub fn origin(folder: &Path, file: &Path) -> io::Result<String> {
    // A link to a scenario is not followed, because the scenario's paths start from the link.
    let file = path::absolute(file)?;
    let file = resolved(file.parent().unwrap_or(&file))?.join(file.file_name().unwrap_or_default());
    Ok(pathdiff::diff_paths(&file, resolved(folder)?).unwrap_or(file).display().to_string())
}

/// Returns the paths `STEM`, `STEM.2`, `STEM.3` and so on, each with `suffix`, for results that
/// have the same name.
pub fn numbered(folder: &Path, stem: &str, suffix: &str) -> impl Iterator<Item = PathBuf> {
    (1..).map(move |number| match number {
        1 => folder.join(format!("{stem}{suffix}")),
        _ => folder.join(format!("{stem}.{number}{suffix}")),
    })
}
