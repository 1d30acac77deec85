//! The one type that every connection's bytes pass through, inbound and outbound, plain or TLS.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use rustix::net::{SendAncillaryBuffer, SendFlags};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ProtocolVersion, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use crate::disk::File;
use crate::types::Address;

/// How much of a file is copied at a time where `sendfile` cannot be used. rustls takes as much.
const COPY_BYTES: u64 = 64 << 10;

/// Left to itself, rustls makes a system call for every 4 KiB that it reads.
const TLS_READ_BYTES: usize = 32 << 10;

/// Unread bytes keep a socket ready, so its closing cannot be waited for, only looked for.
const CLOSE_CHECK: Duration = Duration::from_secs(5);

/// Keeps a response's envelope from leaving in a packet of its own.
#[cfg(target_os = "linux")]
const MORE_FOLLOWS: SendFlags = SendFlags::MORE;
#[cfg(not(target_os = "linux"))]
const MORE_FOLLOWS: SendFlags = SendFlags::empty();

/// If a read or a write is dropped before it ends, none of its bytes has moved.
///
/// TLS may hold back bytes that a write has taken, so the last write of a message must be followed
/// by [`Self::flush`].
pub struct Transport(Stream);

enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<BufReader<TcpStream>>>),
}

/// The sizes of a socket's buffers. None leaves one to the system, which then tunes it.
#[derive(Clone, Copy, Default)]
pub struct Buffers {
    pub input: Option<u32>,
    pub output: Option<u32>,
}

impl Buffers {
    /// They are set before it connects, since that is when the window's scale is agreed on.
    fn socket(self, is_ipv4: bool) -> io::Result<TcpSocket> {
        let socket = if is_ipv4 { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        self.input.map(|size| socket.set_recv_buffer_size(size)).transpose()?;
        self.output.map(|size| socket.set_send_buffer_size(size)).transpose()?;
        Ok(socket)
    }

    /// Linux gives a socket less than it asks for without a word, and then tunes it no more.
    pub fn warn_if_cut(self, owner: &str) {
        let Ok(socket) = self.socket(true) else { return };
        for (key, limit, asked, granted) in [
            ("input_buffer_size", "rmem_max", self.input, socket.recv_buffer_size()),
            ("output_buffer_size", "wmem_max", self.output, socket.send_buffer_size()),
        ] {
            // It reports double, to count its own overhead.
            let granted =
                granted.map(|size| if cfg!(target_os = "linux") { size / 2 } else { size });
            if let Some(granted) = granted.ok().filter(|granted| Some(*granted) < asked) {
                let cure = format!("raise net.core.{limit}, or remove the key");
                tracing::warn!("{owner}.{key}: the system grants only {granted} bytes; {cure}");
            }
        }
    }
}

impl Transport {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(Stream::Plain(stream)))
    }

    pub async fn connect(address: &Address) -> io::Result<Self> {
        Self::connect_with(address, Buffers::default()).await
    }

    /// Tries each address that the host has.
    pub(super) async fn connect_with(address: &Address, buffers: Buffers) -> io::Result<Self> {
        let mut failure = io::ErrorKind::AddrNotAvailable.into();
        for found in lookup_host((address.host.as_str(), address.port)).await? {
            match async { buffers.socket(found.is_ipv4())?.connect(found).await }.await {
                Ok(stream) => return Self::new(stream),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Shakes hands as the client of a server whose certificate must have `name`.
    pub async fn connect_tls(
        self,
        tls: Arc<ClientConfig>,
        name: ServerName<'static>,
    ) -> io::Result<Self> {
        let stream = TlsConnector::from(tls).connect(name, self.beneath_tls()).await?;
        Ok(Self(Stream::Tls(Box::new(stream.into()))))
    }

    /// Shakes hands as the server.
    pub async fn accept_tls(self, tls: Arc<ServerConfig>) -> io::Result<Self> {
        let stream = TlsAcceptor::from(tls).accept(self.beneath_tls()).await?;
        Ok(Self(Stream::Tls(Box::new(stream.into()))))
    }

    fn beneath_tls(self) -> BufReader<TcpStream> {
        let Stream::Plain(socket) = self.0 else { panic!("TLS is started only once") };
        BufReader::with_capacity(TLS_READ_BYTES, socket)
    }

    fn socket(&self) -> &TcpStream {
        match &self.0 {
            Stream::Plain(socket) => socket,
            Stream::Tls(tls) => tls.get_ref().0.get_ref(),
        }
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket().local_addr()
    }

    /// What has been written and not yet sent is then lost.
    pub fn reset_when_dropped(&self) -> io::Result<()> {
        self.socket().set_zero_linger()
    }

    /// The certificate that the other side has shown, and TLS has verified.
    pub fn certificate(&self) -> Option<&[u8]> {
        let Stream::Tls(tls) = &self.0 else { return None };
        Some(tls.get_ref().1.peer_certificates()?.first()?)
    }

    /// The host that a client has asked for.
    pub fn sni_host(&self) -> Option<&str> {
        let Stream::Tls(tls) = &self.0 else { return None };
        let TlsStream::Server(tls) = &**tls else { return None };
        tls.get_ref().1.server_name()
    }

    /// A value that only the two ends of this TLS session share (RFC 9266); None without TLS.
    pub fn channel_binding(&self) -> io::Result<Option<[u8; 32]>> {
        const LABEL: &[u8] = b"EXPORTER-Channel-Binding";
        let Stream::Tls(tls) = &self.0 else { return Ok(None) };
        // Before 1.3, somebody in the middle may be able to give two sessions the same value.
        if tls.get_ref().1.protocol_version() != Some(ProtocolVersion::TLSv1_3) {
            return Err(io::Error::other("TLS 1.3 is required"));
        }
        let value = match &**tls {
            TlsStream::Client(tls) => tls.get_ref().1.export_keying_material([0; 32], LABEL, None),
            TlsStream::Server(tls) => tls.get_ref().1.export_keying_material([0; 32], LABEL, None),
        };
        value.map(Some).map_err(io::Error::other)
    }

    /// Reads some bytes; none means that the peer has closed.
    pub async fn read(&mut self, buffer: &mut impl BufMut) -> io::Result<usize> {
        match &mut self.0 {
            Stream::Plain(socket) => socket.read_buf(buffer).await,
            Stream::Tls(tls) => match tls.read_buf(buffer).await {
                // It left without TLS's farewell. Frames have lengths, so a cut one shows anyway.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                read => read,
            },
        }
    }

    /// Waits, without reading, until the peer has closed. That takes some seconds to notice.
    pub async fn closed(&self) -> io::Error {
        loop {
            tokio::time::sleep(CLOSE_CHECK).await;
            match self.socket().ready(Interest::READABLE).await {
                Ok(ready) if ready.is_read_closed() => return io::ErrorKind::UnexpectedEof.into(),
                Ok(_) => {}
                Err(error) => return error,
            }
        }
    }

    /// Writes some of `head` followed by `bytes`, in one system call.
    pub async fn write(
        &mut self,
        head: &[u8],
        bytes: &[u8],
        more_follows: bool,
    ) -> io::Result<usize> {
        let parts = [IoSlice::new(head), IoSlice::new(bytes)];
        let socket = match &mut self.0 {
            Stream::Tls(tls) => return tls.write_vectored(&parts).await,
            Stream::Plain(socket) if head.is_empty() && !more_follows => {
                return socket.write(bytes).await;
            }
            Stream::Plain(socket) => &*socket,
        };
        let flags = if more_follows { MORE_FOLLOWS } else { SendFlags::empty() };
        let send = || match head {
            [] => rustix::net::send(socket, bytes, flags),
            _ => rustix::net::sendmsg(socket, &parts, &mut SendAncillaryBuffer::default(), flags),
        };
        socket.async_io(Interest::WRITABLE, || Ok(send()?)).await
    }

    /// Writes some of a range of a file, which should be in the page cache.
    pub async fn write_file(
        &mut self,
        file: &dyn File,
        position: u64,
        len: u64,
    ) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        if let (Stream::Plain(socket), Some(file)) = (&self.0, file.descriptor()) {
            let send =
                || Ok(rustix::fs::sendfile(socket, file, Some(&mut { position }), len as usize)?);
            return socket.async_io(Interest::WRITABLE, send).await;
        }
        // With its buffer empty TLS takes the whole copy, and none of it is read a second time.
        self.flush().await?;
        let mut copy = vec![0; len.min(COPY_BYTES) as usize];
        file.read_at(&mut copy, position)?;
        self.write(&[], &copy, false).await
    }

    /// Whether the socket has all that was written.
    pub fn is_flushed(&self) -> bool {
        match &self.0 {
            Stream::Plain(_) => true,
            Stream::Tls(tls) => !tls.get_ref().1.wants_write(),
        }
    }

    /// Hands the socket what TLS holds back, which is 64 KiB at most. It can be dropped and begun
    /// again.
    pub async fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Stream::Plain(_) => Ok(()),
            Stream::Tls(tls) => tls.flush().await,
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::net::sockopt::{socket_recv_buffer_size, socket_send_buffer_size};

    use super::*;

    #[tokio::test]
    async fn a_socket_gets_the_buffers_that_are_asked_for() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string().parse().unwrap();
        let buffers = Buffers { input: Some(20_000), output: Some(30_000) };
        let transport = Transport::connect_with(&address, buffers).await.unwrap();
        let sizes =
            [socket_recv_buffer_size, socket_send_buffer_size].map(|it| it(transport.socket()));
        assert_eq!(sizes, [Ok(40_000), Ok(60_000)], "Linux doubles them");
    }
}
