//! A line to a server that can be cut, or made to fall silent.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct State {
    server: Option<SocketAddr>,
    /// How many more bytes of answers pass before each cut, the last first.
    cuts: Vec<usize>,
    is_silent: bool,
    carried: usize,
}

pub struct Line {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Line {
    /// It hangs up on everyone until it leads somewhere.
    pub fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let line = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = line.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = state.lock().unwrap().server;
                let Some(Ok(server)) = server.map(TcpStream::connect) else { continue };
                let ends = [client.try_clone().unwrap(), server.try_clone().unwrap()];
                for ([from, to], answers) in [(ends, false), ([server, client], true)] {
                    let state = state.clone();
                    std::thread::spawn(move || carry(from, to, answers, &state));
                }
            }
        });
        line
    }

    pub fn lead_to(&self, server: SocketAddr) {
        self.state.lock().unwrap().server = Some(server);
    }

    /// After each of these many bytes of answers, the connection that carries them is cut.
    pub fn cut_after(&self, bytes: Vec<usize>) {
        self.state.lock().unwrap().cuts = bytes;
    }

    pub fn cuts_left(&self) -> usize {
        self.state.lock().unwrap().cuts.len()
    }

    /// While it is silent, connections stay open and all that is sent on them is lost.
    pub fn set_silent(&self, is_silent: bool) {
        self.state.lock().unwrap().is_silent = is_silent;
    }

    /// The bytes of answers so far.
    pub fn carried(&self) -> usize {
        self.state.lock().unwrap().carried
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, answers: bool, state: &Mutex<State>) {
    let mut buffer = vec![0; 1 << 16];
    to.set_nodelay(true).unwrap();
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        let mut state = state.lock().unwrap();
        if state.is_silent {
            continue;
        }
        let mut passes = read;
        if let Some(left) = state.cuts.last_mut().filter(|_| answers) {
            passes = read.min(*left);
            *left -= passes;
            state.cuts.pop_if(|_| passes < read);
        }
        state.carried += if answers { passes } else { 0 };
        drop(state);
        if to.write_all(&buffer[..passes]).is_err() || passes < read {
            break;
        }
    }
    let _closed_already_or_not = [from, to].map(|it| it.shutdown(Shutdown::Both));
}
