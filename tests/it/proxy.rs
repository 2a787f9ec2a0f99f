//! A TCP proxy on loopback, for tests that look at what a client sends.

use std::io::{Read, Result, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::spawn;

/// Gives `url` with the proxy's port. `forward` takes each client's bytes to the server; replies go back unseen.
pub fn before(url: &str, forward: impl Fn(TcpStream, &TcpStream) -> Result<()> + Clone + Send + 'static) -> String {
    between(url, forward, |mut server, mut client| std::io::copy(&mut server, &mut client).map(drop))
}

/// Gives `url` with the proxy's port, and the number of bytes that have passed in either direction.
pub fn counting(url: &str) -> (String, Arc<AtomicUsize>) {
    let count = Arc::<AtomicUsize>::default();
    let shared = count.clone();
    let pass = move |mut from: TcpStream, mut to: &TcpStream| {
        let mut bytes = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            shared.fetch_add(length, Ordering::Relaxed);
            to.write_all(&bytes[..length])?;
        }
        Ok(())
    };
    (between(url, pass.clone(), pass), count)
}

fn between(
    url: &str,
    forward: impl Fn(TcpStream, &TcpStream) -> Result<()> + Clone + Send + 'static,
    backward: impl Fn(TcpStream, &TcpStream) -> Result<()> + Clone + Send + 'static,
) -> String {
    let ((scheme, server), listener) = (url.split_once("://").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (proxy, server) = (format!("{scheme}://{}", listener.local_addr().unwrap()), server.to_owned());
    spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, forward) = (TcpStream::connect(&server).unwrap(), forward.clone());
            let (replies, back, backward) =
                (server.try_clone().unwrap(), client.try_clone().unwrap(), backward.clone());
            spawn(move || backward(replies, &back).and(back.shutdown(Shutdown::Both)));
            spawn(move || forward(client, &server).and(server.shutdown(Shutdown::Both)));
        }
    });
    proxy
}
