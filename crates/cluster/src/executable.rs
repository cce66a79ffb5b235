//! This module tells how a program was built, and what it needs to run.

use std::{
    collections::BTreeMap,
    ffi::CStr,
    fs,
    fs::File,
    path::{Path, PathBuf},
};

use chipless_core::driver::{Attempt, Error};
use elf::{ElfBytes, ElfStream, abi::PT_INTERP, endian::NativeEndian};

use crate::command::ExternalCommand;

pub fn is_written_in_go(program: &Path) -> bool {
    open(program)
        .is_some_and(|mut file| matches!(file.section_header_by_name(".go.buildinfo"), Ok(Some(_))))
}

/// Returns whether a program runs with no other file. A script does not.
pub fn is_statically_linked(program: &Path) -> bool {
    open(program).is_some_and(|file| file.segments().iter().all(|it| it.p_type != PT_INTERP))
}

/// Returns the dynamic loader that a program names, unless it is linked statically.
pub fn loader_of(program: &Path) -> Result<Option<PathBuf>, Error> {
    let what = format!("read {}", program.display());
    let bytes = fs::read(program).trying_to(&what)?;
    let file = ElfBytes::<NativeEndian>::minimal_parse(&bytes).trying_to(&what)?;
    let Some(segment) = file.segments().into_iter().flatten().find(|it| it.p_type == PT_INTERP)
    else {
        return Ok(None);
    };
    let path = CStr::from_bytes_until_nul(file.segment_data(&segment).trying_to(&what)?);
    Ok(Some(path.trying_to(&what)?.to_str().trying_to(what)?.into()))
}

/// Returns the file of each library that a program loads, by the name that it asks for. The two
/// can differ: on Fedora, `libgcc_s.so.1` is a link to a file with a date in its name.
pub async fn libraries_of(
    program: &Path,
    loader: &Path,
) -> Result<BTreeMap<String, PathBuf>, Error> {
    let list = ExternalCommand::new(loader).arg("--list").arg(program).run().await?;
    let libraries = list.lines().filter_map(|line| {
        let (name, file) = line.trim().rsplit_once(" (0x")?.0.split_once(" => ")?;
        (!name.contains('/')).then(|| (name.into(), file.into()))
    });
    Ok(libraries.collect())
}

fn open(program: &Path) -> Option<ElfStream<NativeEndian, File>> {
    ElfStream::open_stream(File::open(program).ok()?).ok()
}
