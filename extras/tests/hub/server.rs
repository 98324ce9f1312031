//! A small HTTP server on loopback, which keeps a log of its requests.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub authorization: Option<String>,
}

pub struct Reply {
    status: u16,
    headers: String,
    body: String,
}

impl Reply {
    pub fn new(status: u16, body: &str) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    pub fn with(mut self, header: &str, value: &str) -> Self {
        self.headers += &format!("{header}: {value}\r\n");
        self
    }
}

pub struct Server {
    pub url: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn new(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), log: Arc::default() };
        let log = server.log.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                log.lock().unwrap().push(request.clone());
                let Reply { status, headers, body } = answer(&request);
                let length = body.len();
                let body = if request.method == "HEAD" { "" } else { &body };
                let head = format!("HTTP/1.1 {status} \r\n{headers}content-length: {length}\r\nconnection: close");
                let _hung_up = stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes());
            }
        });
        server
    }

    /// The requests since this was last called.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

fn read_request(stream: &TcpStream) -> Request {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = lines[0].split(' ').map(str::to_owned);
    let authorization = lines.iter().find_map(|line| line.strip_prefix("authorization: ")).map(str::to_owned);
    Request { method: words.next().unwrap(), path: words.next().unwrap(), authorization }
}
