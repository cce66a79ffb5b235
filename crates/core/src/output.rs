//! Files that chipless writes for others to read.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    path,
    path::{Path, PathBuf},
};

/// Writes a file whole or not at all.
pub fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    if is_a_stream(path) {
        return File::options().append(true).open(path)?.write_all(text.as_bytes());
    }
    let path = resolved(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
    draft.write_all(text.as_bytes())?;
    draft.persist(&path)?;
    Ok(())
}

/// Whether a path is a pipe, a device or an open descriptor, which is written to and not replaced.
pub fn is_a_stream(path: &Path) -> bool {
    let is_a_descriptor =
        ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"].iter().any(|it| path.starts_with(it));
    is_a_descriptor || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// The one spelling of a path, with its links followed, whether or not it exists yet.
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

/// The way from a folder of results to the file that they are of. It stays the same if both move.
pub fn origin(folder: &Path, file: &Path) -> io::Result<String> {
    // A link to a scenario is another scenario, since its paths start from where the link is.
    let file = path::absolute(file)?;
    let file = resolved(file.parent().unwrap_or(&file))?.join(file.file_name().unwrap_or_default());
    Ok(pathdiff::diff_paths(&file, resolved(folder)?).unwrap_or(file).display().to_string())
}

/// `STEM`, `STEM.2`, `STEM.3` and so on in a folder, each with `suffix`, for results whose names clash.
pub fn numbered(folder: &Path, stem: &str, suffix: &str) -> impl Iterator<Item = PathBuf> {
    (1..).map(move |number| match number {
        1 => folder.join(format!("{stem}{suffix}")),
        _ => folder.join(format!("{stem}.{number}{suffix}")),
    })
}
