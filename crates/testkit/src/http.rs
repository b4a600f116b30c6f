//! An HTTP server on loopback that answers as a test tells it to, and remembers the requests.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

/// A request that the server received.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// The path and the query, as they were sent.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The body, as text.
    pub body: String,
}

impl Request {
    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// A parameter of the query, not decoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.target.split_once('?')?.1.split('&');
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

/// What the server answers.
#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    headers: Vec<String>,
    body: Vec<u8>,
    missing_bytes: usize,
}

impl Reply {
    /// A whole reply.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), missing_bytes: 0 }
    }

    /// The part of `file` that the request's `Range` header asks for.
    pub fn range_of(file: &[u8], request: &Request) -> Self {
        let range = request.headers.get("range").and_then(|range| {
            let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
            Some((first.parse().ok()?, last.parse::<usize>().ok()?.min(file.len() - 1)))
        });
        match range {
            Some((first, last)) => Self::new(206, &file[first..=last])
                .header("content-range", format!("bytes {first}-{last}/{}", file.len())),
            None => Self::new(200, file),
        }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers.push(format!("{name}: {value}\r\n"));
        self
    }

    /// Closes the connection this many bytes before the stated length.
    pub fn cut_short(self, missing_bytes: usize) -> Self {
        Self { missing_bytes, ..self }
    }
}

type Handler = dyn Fn(&Request) -> Reply + Send + Sync;

/// Serves until it is dropped.
pub struct MockServer {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    handler: Box<Handler>,
    requests: Mutex<Vec<Request>>,
    is_stopped: AtomicBool,
}

impl MockServer {
    /// Starts on a free port.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let address = listener.local_addr().expect("a listener has an address");
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            requests: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        });
        let server = Self { address, shared: shared.clone() };
        thread::spawn(move || {
            let is_running = |_: &_| !shared.is_stopped.load(Ordering::SeqCst);
            for connection in listener.incoming().flatten().take_while(is_running) {
                let shared = shared.clone();
                thread::spawn(move || shared.answer(connection));
            }
        });
        server
    }

    /// Such as `http://127.0.0.1:4000`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests so far whose target contains `text`.
    pub fn requests(&self, text: &str) -> Vec<Request> {
        let all = self.shared.requests.lock().expect("no holder panics");
        all.iter().filter(|request| request.target.contains(text)).cloned().collect()
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that waits for connections.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn answer(&self, mut connection: TcpStream) -> io::Result<()> {
        let request = read_request(&mut BufReader::new(&connection))?;
        self.requests.lock().expect("no holder panics").push(request.clone());
        let Reply { status, headers, body, missing_bytes } = (self.handler)(&request);
        let length = body.len();
        let headers = headers.concat();
        let head = format!(
            "HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n"
        );
        connection.write_all(&[head.as_bytes(), &body[..length - missing_bytes]].concat())
    }
}

fn read_request(input: &mut BufReader<&TcpStream>) -> io::Result<Request> {
    let mut lines = input.by_ref().lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut words = first.split(' ').map(str::to_owned);
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let header = |line: io::Result<String>| {
        line.ok()?.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: BTreeMap<_, _> = lines.map_while(header).collect();
    let length = headers.get("content-length").and_then(|length| length.parse().ok());
    let body = io::read_to_string(input.take(length.unwrap_or(0)))?;
    Ok(Request { method, target, headers, body })
}
