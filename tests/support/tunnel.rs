//! A proxy that speaks HTTP CONNECT and SOCKS5, and takes every host for this machine.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::spawn;

use parking_lot::Mutex;

pub struct Tunnel {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub fn start() -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let tunnel = Self { port: listener.local_addr().unwrap().port(), requests: Arc::clone(&requests) };
        spawn(move || {
            for client in listener.incoming().flatten() {
                let requests = Arc::clone(&requests);
                spawn(move || relay(client, &requests));
            }
        });
        tunnel
    }

    /// Returns, and forgets, what clients have asked for: each CONNECT with its headers, or `SOCKS HOST`.
    pub fn take_requests(&self) -> String {
        std::mem::take(&mut *self.requests.lock()).concat()
    }
}

fn relay(mut client: TcpStream, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let (request, port, reply): (_, _, &[u8]) = if reader.fill_buf()?.starts_with(&[5]) {
        let mut take = |count: u8| {
            let mut bytes = vec![0; count.into()];
            reader.read_exact(&mut bytes).map(|()| bytes)
        };
        let methods = take(2)?[1];
        take(methods)?;
        client.write_all(&[5, 0])?;
        let length = if take(4)?[3] == 3 { take(1)?[0] } else { 4 };
        let (host, port) = (take(length)?, take(2)?);
        let request = format!("SOCKS {}\n", String::from_utf8_lossy(&host));
        (request, u16::from_be_bytes([port[0], port[1]]), &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
    } else {
        let mut head = String::new();
        while reader.read_line(&mut head)? > "\r\n".len() {}
        let port = head.split(' ').nth(1).unwrap().rsplit(':').next().unwrap().parse().unwrap();
        (head, port, b"HTTP/1.1 200 OK\r\n\r\n")
    };
    requests.lock().push(request);
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    client.write_all(reply)?;
    let mut upward = server.try_clone()?;
    spawn(move || io::copy(&mut reader, &mut upward).and(upward.shutdown(Shutdown::Write)));
    io::copy(&mut server, &mut client).and(client.shutdown(Shutdown::Write))
}
