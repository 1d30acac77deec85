//! The one type that every Kafka connection's bytes pass through, inbound and outbound.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BufMut;
use rustix::net::SendFlags;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::TcpStream;

use crate::disk::File;
use crate::types::Address;

/// How much of a file is copied at a time where `sendfile` cannot be used.
const COPY_BYTES: u64 = 64 << 10;

/// Unread bytes keep a socket ready, so its closing cannot be waited for, only looked for.
const CLOSE_CHECK: Duration = Duration::from_secs(5);

/// Keeps a response's envelope from leaving in a packet of its own.
#[cfg(target_os = "linux")]
const MORE_FOLLOWS: SendFlags = SendFlags::MORE;
#[cfg(not(target_os = "linux"))]
const MORE_FOLLOWS: SendFlags = SendFlags::empty();

/// If a method's future is dropped before it ends, no byte has moved.
pub struct Transport(TcpStream);

impl Transport {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(stream))
    }

    pub async fn connect(address: &Address) -> io::Result<Self> {
        Self::new(TcpStream::connect((address.host.as_str(), address.port)).await?)
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Reads some bytes; none means that the peer has closed.
    pub async fn read(&mut self, buffer: &mut impl BufMut) -> io::Result<usize> {
        self.0.read_buf(buffer).await
    }

    /// Waits, without reading, until the peer has closed. That takes some seconds to notice.
    pub async fn closed(&self) -> io::Error {
        loop {
            tokio::time::sleep(CLOSE_CHECK).await;
            match self.0.ready(Interest::READABLE).await {
                Ok(ready) if ready.is_read_closed() => return io::ErrorKind::UnexpectedEof.into(),
                Ok(_) => {}
                Err(error) => return error,
            }
        }
    }

    /// Writes some of `bytes`.
    pub async fn write(&mut self, bytes: &[u8], more_follows: bool) -> io::Result<usize> {
        if !more_follows {
            return self.0.write(bytes).await;
        }
        let send = || Ok(rustix::net::send(&self.0, bytes, MORE_FOLLOWS)?);
        self.0.async_io(Interest::WRITABLE, send).await
    }

    /// Writes some of a range of a file, which should be in the page cache.
    pub async fn write_file(
        &mut self,
        file: &dyn File,
        position: u64,
        len: u64,
    ) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        if let Some(file) = file.descriptor() {
            let send =
                || Ok(rustix::fs::sendfile(&self.0, file, Some(&mut { position }), len as usize)?);
            return self.0.async_io(Interest::WRITABLE, send).await;
        }
        let mut copy = vec![0; len.min(COPY_BYTES) as usize];
        file.read_at(&mut copy, position)?;
        self.write(&copy, false).await
    }
}
