//! A rustls server with any number of layers, which works only when it is told to.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig, ServerConnection};

pub(crate) struct Server {
    pub(crate) socket: TcpStream,
    /// The outermost layer comes first.
    pub(crate) layers: Vec<ServerConnection>,
    /// What is still to be written to the socket.
    pub(crate) unsent: VecDeque<u8>,
    /// What has come out of the innermost layer.
    pub(crate) received: Vec<u8>,
    /// The layers on which `close_notify` has come, in the order in which it did.
    pub(crate) closed: Vec<usize>,
    pub(crate) has_seen_fin: bool,
    pub(crate) is_paused: bool,
    /// The most bytes in one write to the socket.
    pub(crate) write_size: usize,
    /// The most bytes in one record of the outermost layer.
    pub(crate) record_size: usize,
}

impl Server {
    pub(crate) fn new(socket: TcpStream) -> Self {
        socket.set_nonblocking(true).unwrap();
        socket.set_nodelay(true).unwrap();
        Self {
            socket,
            layers: Vec::new(),
            unsent: VecDeque::new(),
            received: Vec::new(),
            closed: Vec::new(),
            has_seen_fin: false,
            is_paused: false,
            write_size: usize::MAX,
            record_size: usize::MAX,
        }
    }

    pub(crate) fn add_layer(&mut self, config: ServerConfig) {
        let mut layer = ServerConnection::new(Arc::new(config)).unwrap();
        layer.set_buffer_limit(None);
        self.layers.push(layer);
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) {
        self.send_inside(self.layers.len(), bytes);
    }

    /// Sends `bytes` inside the outermost `depth` layers.
    pub(crate) fn send_inside(&mut self, depth: usize, bytes: &[u8]) {
        let Some(index) = depth.checked_sub(1) else { return self.unsent.extend(bytes) };
        let record_size = if index == 0 { self.record_size } else { usize::MAX };
        for piece in bytes.chunks(record_size) {
            self.layers[index].writer().write_all(piece).unwrap();
        }
        self.send_records(index);
    }

    pub(crate) fn send_close_notify(&mut self, index: usize) {
        self.layers[index].send_close_notify();
        self.send_records(index);
    }

    /// Reads once and writes once.
    pub(crate) fn step(&mut self) {
        if !self.is_paused {
            let mut buffer = [0; 32 * 1024];
            match self.socket.read(&mut buffer) {
                Ok(0) => self.has_seen_fin = true,
                Ok(length) => self.receive(0, &buffer[..length]),
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
        }
        let (unsent, _) = self.unsent.as_slices();
        if !unsent.is_empty() {
            match self.socket.write(&unsent[..unsent.len().min(self.write_size)]) {
                Ok(length) => drop(self.unsent.drain(..length)),
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
        }
    }

    fn receive(&mut self, index: usize, mut bytes: &[u8]) {
        if index == self.layers.len() {
            return self.received.extend_from_slice(bytes);
        }
        while !bytes.is_empty() {
            let layer = &mut self.layers[index];
            assert_ne!(layer.read_tls(&mut bytes).unwrap(), 0, "bytes came after close_notify");
            let Ok(state) = layer.process_new_packets() else { return self.send_records(index) };
            let mut plaintext = vec![0; state.plaintext_bytes_to_read()];
            layer.reader().read_exact(&mut plaintext).unwrap();
            self.send_records(index);
            self.receive(index + 1, &plaintext);
            if state.peer_has_closed() {
                self.closed.push(index);
            }
        }
    }

    fn send_records(&mut self, index: usize) {
        let mut records = Vec::new();
        while self.layers[index].wants_write() {
            self.layers[index].write_tls(&mut records).unwrap();
        }
        self.send_inside(index, &records);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClientCertificate {
    NotAsked,
    Required,
}

/// The two ends of one layer. The client trusts only this server, and has no certificate.
pub(crate) fn configs(host: &str, certificate: ClientCertificate) -> (ClientConfig, ServerConfig) {
    let identity = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let roots = Arc::new(roots);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = match certificate {
        ClientCertificate::NotAsked => WebPkiClientVerifier::no_client_auth(),
        ClientCertificate::Required => {
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone())
                .build()
                .unwrap()
        }
    };
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();
    let client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    (client, server)
}
