//! The entry point of the `chipless` command.

#[cfg(unix)]
mod cli;

// With the system's allocator, sim spends a third of its time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    cli::main()
}

#[cfg(not(unix))]
fn main() -> std::process::ExitCode {
    eprintln!("error: chipless runs on Linux and macOS: on Windows, install it inside WSL 2");
    3.into()
}
