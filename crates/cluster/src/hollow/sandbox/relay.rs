//! These relays carry connections across a sandbox's edge. Each has one half on either side, and
//! the halves meet at a socket file.

use std::{net::Ipv4Addr, path::PathBuf};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
};

pub async fn port_to_socket(listener: TcpListener, socket: PathBuf) {
    while let Ok((mut incoming, _)) = listener.accept().await {
        let outgoing = UnixStream::connect(socket.clone());
        tokio::spawn(async move {
            incoming.set_nodelay(true)?;
            copy_bidirectional(&mut incoming, &mut outgoing.await?).await
        });
    }
}

pub async fn socket_to_port(listener: UnixListener, port: u16, on_accept: impl Fn()) {
    while let Ok((mut incoming, _)) = listener.accept().await {
        on_accept();
        tokio::spawn(async move {
            let mut outgoing = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            outgoing.set_nodelay(true)?;
            copy_bidirectional(&mut incoming, &mut outgoing).await
        });
    }
}
