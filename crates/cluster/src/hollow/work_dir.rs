//! The private folder of a control plane, which SIGKILL leaves for `chipless down` to find.

use std::{
    env, fs,
    fs::{File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use tempfile::TempDir;

const PREFIX: &str = "chipless-";
/// Locked for as long as the folder's owner lives.
const LOCK: &str = "chipless.lock";

pub struct WorkDir {
    folder: TempDir,
    _lock: File,
}

impl WorkDir {
    pub fn new() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir()?;
        // It gets its name only once it is held.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes this user's folders whose owner has died.
    pub fn sweep() -> io::Result<()> {
        let is_ours = |entry: &fs::DirEntry| {
            let user = rustix::process::geteuid().as_raw();
            entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
        };
        let ours = fs::read_dir(env::temp_dir())?.flatten().filter(is_ours);
        ours.map(|entry| entry.path()).try_for_each(|folder| {
            match File::open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                true => fs::remove_dir_all(folder),
                false => Ok(()),
            }
        })
    }
}
