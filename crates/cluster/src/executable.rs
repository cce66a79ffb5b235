//! This module tells how a program was built, from its ELF file.

use std::{fs::File, path::Path};

use elf::{ElfStream, abi::PT_INTERP, endian::NativeEndian};

pub fn is_written_in_go(program: &Path) -> bool {
    open(program)
        .is_some_and(|mut file| matches!(file.section_header_by_name(".go.buildinfo"), Ok(Some(_))))
}

/// Returns whether a program runs with no other file. A script does not.
pub fn is_statically_linked(program: &Path) -> bool {
    open(program).is_some_and(|file| file.segments().iter().all(|it| it.p_type != PT_INTERP))
}

fn open(program: &Path) -> Option<ElfStream<NativeEndian, File>> {
    ElfStream::open_stream(File::open(program).ok()?).ok()
}
