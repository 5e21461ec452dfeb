//! Loopback ports for servers that may be stopped and started again.

use std::net::TcpListener;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Below the ports that the kernel gives to outgoing connections, which could otherwise take a
/// stopped server's.
const RANGE: Range<usize> = 10_000..32_000;

/// A port that is free on 127.0.0.1, and that no other test has been given.
pub(crate) fn free() -> u16 {
    free_on(&["127.0.0.1"])
}

pub(crate) fn free_on(addresses: &[impl AsRef<str>]) -> u16 {
    // A random start keeps two runs on one machine apart.
    static NEXT: LazyLock<AtomicUsize> = LazyLock::new(|| AtomicUsize::new(fastrand::usize(..RANGE.len())));
    RANGE
        .map(|_| (RANGE.start + NEXT.fetch_add(1, Ordering::Relaxed) % RANGE.len()) as u16)
        .find(|&port| addresses.iter().all(|address| TcpListener::bind((address.as_ref(), port)).is_ok()))
        .expect("no free port: the tests need all of 127.0.0.0/8 on loopback, as Linux has it")
}

/// Listens on a port from [`free`]. Call it inside a Tokio runtime.
pub(crate) fn listen(address: &str, port: u16) -> tokio::net::TcpListener {
    let mut bound = None;
    // A child that another test is just forking holds a copy of every socket for a moment.
    super::clock::wait_until(&format!("{address}:{port} to be free"), 5.0, || {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        // The usual backlog of 128 would make thousands of clients wait a second to connect.
        bound = socket
            .bind((address.parse::<std::net::IpAddr>().unwrap(), port).into())
            .and_then(|()| socket.listen(4096))
            .ok();
        bound.is_some()
    });
    bound.unwrap()
}
