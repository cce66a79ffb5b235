//! The `chipless` command.

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    chipless::cli::main()
}

#[cfg(not(unix))]
fn main() -> std::process::ExitCode {
    eprintln!("error: chipless runs on Linux and macOS: on Windows, install it inside WSL 2");
    3.into()
}
