//! A [`WorkDir`] is the private folder of a control plane, or of a launcher's programs. If
//! chipless is killed, `chipless down` finds the folder and removes it.

use std::{
    env, fs,
    fs::{File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use chipless_core::driver::{Attempt, Error};
use tempfile::TempDir;

use crate::runtime;

const PREFIX: &str = "chipless-";
/// This file is locked for as long as the folder's owner lives.
const LOCK: &str = "chipless.lock";

pub struct WorkDir {
    folder: TempDir,
    _lock: File,
}

impl WorkDir {
    pub(crate) fn new() -> Result<Self, Error> {
        // A signal that is not caught would end the process, and leave the folder behind.
        runtime::catch_signals()?;
        Self::create().trying_to("make a temporary folder")
    }

    fn create() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir()?;
        // The file gets its name only once it is locked, so that `sweep` cannot take it first.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes this user's folders whose owner has died.
    pub fn sweep() -> io::Result<()> {
        let is_ours = |entry: &fs::DirEntry| {
            let user = rustix::process::geteuid().as_raw();
            entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && entry.metadata().is_ok_and(|file| file.is_dir() && file.uid() == user)
        };
        for entry in fs::read_dir(env::temp_dir())?.flatten().filter(is_ours) {
            let folder = entry.path();
            let is_abandoned =
                File::open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok());
            if is_abandoned {
                fs::remove_dir_all(folder)?;
            }
        }
        Ok(())
    }
}
