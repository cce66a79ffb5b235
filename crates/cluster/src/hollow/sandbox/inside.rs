//! This is the first process of a sandbox. It sets the namespaces up, runs the program, and relays
//! its connections through the sockets in the working folder.

use std::{fs, io, net::Ipv4Addr, os::unix::process::ExitStatusExt, path::Path};

use anyhow::Context;
use rustix::net::{AddressFamily, SendFlags, SocketType};
use tokio::{
    net::{TcpListener, UnixListener},
    process::Command,
    runtime::Builder,
};

use super::{
    API_PORT, API_SOCKET, GCS_SOCKET, KILLED_BY_SIGNAL, PROXY_PORT, PROXY_SOCKET, SPEC_FILE,
    SandboxSpec, WEBHOOK_SOCKET, relay, root,
};

const GCS_PORT: u16 = 6379;

/// Runs the program that the working folder describes, and returns its exit status.
pub fn run() -> anyhow::Result<u8> {
    // Anywhere but in new namespaces, the mounts below would hide the machine's own folders.
    anyhow::ensure!(std::process::id() == 1, "only chipless itself runs this");
    let spec: SandboxSpec = serde_json::from_slice(&fs::read(SPEC_FILE)?)?;
    rustix::system::sethostname(b"localhost")?;
    bring_loopback_up().context("could not bring the loopback interface up")?;
    root::enter(&spec).context("could not give the program its files")?;
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        for (port, socket) in
            [(API_PORT, API_SOCKET), (GCS_PORT, GCS_SOCKET), (PROXY_PORT, PROXY_SOCKET)]
        {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
            tokio::spawn(relay::port_to_socket(listener, socket.into()));
        }
        if let Some(port) = spec.webhook_port {
            tokio::spawn(relay::socket_to_port(UnixListener::bind(WEBHOOK_SOCKET)?, port, || ()));
        }
        let mut command = Command::new(&spec.program);
        command.args(&spec.args).envs(&spec.env);
        command.current_dir(spec.working_dir.as_deref().unwrap_or(Path::new(".")));
        let status = command.status().await;
        let status = status.with_context(|| format!("could not run {}", spec.program.display()))?;
        let killed = || KILLED_BY_SIGNAL + status.signal().unwrap_or(0);
        Ok(status.code().unwrap_or_else(killed) as u8)
    })
}

/// Sends the netlink message of `ip link set lo up`, since `ip` may not be installed.
fn bring_loopback_up() -> io::Result<()> {
    const LENGTH: u32 = 32;
    const RTM_NEWLINK: u16 = 16;
    const NLM_F_REQUEST: u16 = 1;
    const LOOPBACK_INDEX: u32 = 1;
    const IFF_UP: u32 = 1;
    let fields: [&[u8]; 7] = [
        &LENGTH.to_ne_bytes(),
        &RTM_NEWLINK.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        // The sequence number, the sender, the address family and the type of device.
        &[0; 12],
        &LOOPBACK_INDEX.to_ne_bytes(),
        // The new flags, and the mask of those that change.
        &IFF_UP.to_ne_bytes(),
        &IFF_UP.to_ne_bytes(),
    ];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(socket, &fields.concat(), SendFlags::empty())?;
    Ok(())
}
