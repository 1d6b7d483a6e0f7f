//! The API server's only way to nodes, pods and services: an HTTP CONNECT proxy on a Unix socket.
//!
//! Their addresses exist only inside the guest, and mean something else on the host's network. So the proxy maps those
//! it was told of to loopback ports, and refuses all others.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;

use anyhow::{Context, Result};

type Routes = Mutex<HashMap<String, Route>>;

/// A loopback port.
#[derive(Clone, Copy)]
enum Route {
    Direct(u16),
    /// It reads a line with the address, and connects onwards.
    Relay(u16),
}

pub(crate) struct Egress {
    routes: Arc<Routes>,
    socket: PathBuf,
}

impl Egress {
    pub(crate) fn listen(socket: &Path) -> Result<Self> {
        let listener = UnixListener::bind(socket)
            .with_context(|| format!("cannot listen on {}", socket.display()))?;
        let routes = Arc::default();
        let weak: Weak<Routes> = Arc::downgrade(&routes);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(routes) = weak.upgrade() else { break };
                // The API server reports a broken tunnel to its own client.
                thread::spawn(move || tunnel(&client, routes));
            }
        });
        Ok(Self {
            routes,
            socket: socket.to_owned(),
        })
    }

    /// Sends connections for `address` (`host:port`) to a loopback port.
    pub(crate) fn route(&self, address: String, port: u16) {
        self.add(address, Route::Direct(port));
    }

    /// Sends connections for all of a /24, given by its first three numbers, to a relay on a loopback port.
    pub(crate) fn relay(&self, network: &str, port: u16) {
        self.add(network.to_owned(), Route::Relay(port));
    }

    fn add(&self, key: String, route: Route) {
        let mut routes = self.routes.lock().unwrap_or_else(PoisonError::into_inner);
        routes.insert(key, route);
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        // Wakes the listening thread, which then finds its routes gone.
        self.routes = Arc::default();
        let _ = UnixStream::connect(&self.socket);
    }
}

fn tunnel(mut client: &UnixStream, routes: Arc<Routes>) -> io::Result<()> {
    let mut from_client = BufReader::new(client);
    let request: Vec<String> = (&mut from_client)
        .lines()
        .map_while(|line| line.ok().filter(|line| !line.is_empty()))
        .collect();
    let route = request.first().and_then(|line| {
        let address = line.strip_prefix("CONNECT ")?.split(' ').next()?;
        let (network, _) = address.rsplit_once('.')?;
        let routes = routes.lock().ok()?;
        Some((address, *routes.get(address).or(routes.get(network))?))
    });
    drop(routes);
    let Some((address, route @ (Route::Direct(port) | Route::Relay(port)))) = route else {
        return client.write_all(b"HTTP/1.1 403 Not an address of the testbed\r\n\r\n");
    };
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    server.set_nodelay(true)?;
    if let Route::Relay(_) = route {
        (&server).write_all(format!("{address}\n").as_bytes())?;
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut from_client, &mut &server);
            server.shutdown(Shutdown::Write)
        });
        let _ = io::copy(&mut &server, &mut client);
        client.shutdown(Shutdown::Both)
    })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn only_routed_addresses_are_reached() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("egress.sock");
        let egress = Egress::listen(&socket).unwrap();
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = server.local_addr().unwrap();
        thread::spawn(move || server.accept()?.0.write_all(b"hello"));
        let connect = || {
            let mut client = UnixStream::connect(&socket).unwrap();
            write!(client, "CONNECT {address} HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
            io::read_to_string(client).unwrap()
        };

        assert!(connect().starts_with("HTTP/1.1 403 "));
        egress.route(address.to_string(), address.port());
        assert_eq!(connect(), "HTTP/1.1 200 OK\r\n\r\nhello");
    }
}
