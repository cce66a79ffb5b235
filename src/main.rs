//! The `chipless` command.

fn main() -> std::process::ExitCode {
    chipless::cli::main()
}
