//! Finds the files in a folder.

use std::{
    collections::{BTreeSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use super::{InputError, file::unreadable};

/// The files with such extensions, in any case, in a folder and below it, in order. Links are
/// followed, and no folder is read twice. Hidden files are left out.
pub fn files_in(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>, InputError> {
    let (mut files, mut visited) = (Vec::new(), BTreeSet::new());
    let mut folders = VecDeque::from([folder.to_owned()]);
    while let Some(folder) = folders.pop_front() {
        let fault = |error| unreadable(&folder, &error);
        if !visited.insert(folder.canonicalize().map_err(fault)?) {
            continue;
        }
        let entries = fs::read_dir(&folder).map_err(fault)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<Result<Vec<_>, _>>().map_err(fault)?;
        paths.retain(|path| {
            path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        });
        paths.sort();
        for path in paths {
            let extension = path.extension().unwrap_or_default();
            // Links come last, so that a folder goes by its own name if it can.
            if path.is_dir() && path.is_symlink() {
                folders.push_back(path);
            } else if path.is_dir() {
                folders.push_front(path);
            } else if extensions.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted)) {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}
