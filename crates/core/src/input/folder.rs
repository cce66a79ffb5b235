//! Finds the files in a folder.

use std::{
    collections::{BTreeSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use super::{InputError, file::unreadable};

/// Returns the sorted paths of the files in and below a folder that have one of the extensions, in
/// upper or lower case. Links are followed, no folder is read twice, and hidden files are left out.
pub fn files_in(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    let mut visited = BTreeSet::new();
    let mut folders = VecDeque::from([folder.to_owned()]);
    while let Some(folder) = folders.pop_front() {
        let cannot_read = |error| unreadable(&folder, &error);
        if !visited.insert(folder.canonicalize().map_err(cannot_read)?) {
            continue;
        }
        let entries = fs::read_dir(&folder).map_err(cannot_read)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<Result<Vec<_>, _>>().map_err(cannot_read)?;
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
