//! `chipless-plugin` has only the commands that run in pods. It is less than half the size of
//! `chipless`, so `chipless` makes the plugin's image of it.

#[cfg(unix)]
fn main() -> anyhow::Result<()> {
    use clap::Parser;

    /// The part of chipless that runs inside a kind cluster. `chipless` starts it for you.
    #[derive(Parser)]
    #[command(name = "chipless-plugin", version)]
    struct Arguments {
        #[command(subcommand)]
        command: chipless_incluster::PodCommand,
    }

    let Arguments { command } = Arguments::parse();
    tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).init();
    command.run()
}

#[cfg(not(unix))]
fn main() {}
