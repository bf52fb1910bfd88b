//! A small web server on loopback, which also plays the proxy in front of itself.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Default)]
struct State {
    responses: HashMap<String, Vec<u8>>,
    requests: Vec<String>,
}

pub struct Web {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Web {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::clone(&web.state);
        thread::spawn(move || listener.incoming().for_each(|peer| answer(&peer.unwrap(), &state)));
        web
    }

    pub fn serve(&self, path: &str, body: &[u8]) {
        self.respond(path, &format!("200 OK\r\nContent-Length: {}", body.len()), body);
    }

    pub fn respond(&self, path: &str, head: &str, body: &[u8]) {
        let response =
            [format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat();
        self.state.lock().unwrap().responses.insert(path.to_owned(), response);
    }

    /// How many requests had this text in their head.
    pub fn seen(&self, text: &str) -> usize {
        self.state.lock().unwrap().requests.iter().filter(|head| head.contains(text)).count()
    }
}

fn answer(mut peer: &TcpStream, state: &Mutex<State>) {
    let mut start = [0; 5];
    if peer.peek(&mut start).is_ok() && start[0] == 5 {
        // A greeting with its methods, then a request for a name and a port.
        let read = |count: u8| {
            let mut bytes = vec![0; count.into()];
            { peer }.read_exact(&mut bytes).unwrap();
            bytes
        };
        let methods = read(2)[1];
        read(methods);
        { peer }.write_all(&[5, 0]).unwrap();
        let length = read(5)[4];
        let name = String::from_utf8_lossy(&read(length + 2)).into_owned();
        state.lock().unwrap().requests.push(format!("SOCKS {name}"));
        peer.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    }
    let lines = BufReader::new(peer).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    state.lock().unwrap().requests.push(head.clone());
    if head.starts_with("CONNECT") {
        peer.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        return answer(peer, state);
    }
    let path = head.split([' ', '?']).nth(1).unwrap();
    let missing = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    let response = state.lock().unwrap().responses.get(path).cloned();
    peer.write_all(response.as_deref().unwrap_or(missing)).unwrap();
}
