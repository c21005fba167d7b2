//! TLS, on rustls: the `tls-*` settings as configurations, and streams that use them.
//!
//! [`Tls`] holds the configurations in force. New settings replace them as a whole, for connections
//! made from then on; settings that do not load leave the old ones in place.

mod channel;
mod credentials;
mod sessions;
mod suites;
mod trust;

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

pub use self::channel::Channel;
use self::sessions::Sessions;
use self::trust::Trust;
use crate::config::{Config, TlsAuthClients};

pub struct Contexts {
    server: Arc<ServerConfig>,
    /// For the cluster bus, where a certificate is the only way to be trusted.
    for_peers: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
}

impl Contexts {
    /// Reads the files that the settings name. `None` if nothing uses TLS.
    pub fn load(config: &Config) -> Result<Option<Self>, String> {
        let dials_out = config.tls_replication || config.tls_cluster;
        if config.tls_port == 0 && !dials_out {
            return Ok(None);
        }
        let provider = Arc::new(suites::provider(config)?);
        let versions = suites::versions(&config.tls_protocols)?;
        let trust = Arc::new(Trust::load(config, &provider)?);
        if trust.is_empty() && (dials_out || config.tls_auth_clients != TlsAuthClients::No) {
            return Err("tls-auth-clients, tls-replication and tls-cluster need tls-ca-cert-file or tls-ca-cert-dir".into());
        }
        let own = credentials::load(
            "tls",
            &config.tls_cert_file,
            &config.tls_key_file,
            &config.tls_key_file_pass,
            &provider,
        )?;
        let as_client = match &config.tls_client_cert_file {
            None => own.clone(),
            file => credentials::load(
                "tls-client",
                file,
                &config.tls_client_key_file,
                &config.tls_client_key_file_pass,
                &provider,
            )?,
        };

        let unusable = |error| format!("no cipher suite fits tls-protocols: {error}");
        let own = Arc::new(SingleCertAndKey::from(own));
        let serving = |trust: Arc<Trust>| {
            let provider = suites::for_serving((*provider).clone());
            let builder = ServerConfig::builder_with_provider(provider.into());
            let builder = builder
                .with_protocol_versions(&versions)
                .map_err(unusable)?;
            Ok::<_, String>(
                builder
                    .with_client_cert_verifier(trust)
                    .with_cert_resolver(own.clone()),
            )
        };
        let mut strict = config.clone();
        strict.tls_auth_clients = TlsAuthClients::Yes;
        let for_peers = serving(Arc::new(Trust::load(&strict, &provider)?))?.into();
        let mut server = serving(trust.clone())?;
        server.ignore_client_order = config.tls_prefer_server_ciphers;
        server.session_storage =
            match config.tls_session_caching && config.tls_session_cache_size > 0 {
                true => Arc::new(Sessions::new(config)),
                false => Arc::new(NoServerSessionStorage {}),
            };
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(trust)
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(as_client)));
        Ok(Some(Self {
            server: server.into(),
            for_peers,
            client: client.into(),
        }))
    }
}

/// A service of the host.
#[derive(Default)]
pub struct Tls(ArcSwapOption<Contexts>);

impl Tls {
    pub fn install(&self, contexts: Option<Contexts>) {
        self.0.store(contexts.map(Arc::new));
    }

    /// The state of a connection that was accepted.
    pub fn server(&self) -> io::Result<ServerConnection> {
        ServerConnection::new(self.contexts()?.server.clone()).map_err(io::Error::other)
    }

    /// Likewise, but the peer must show a certificate whatever `tls-auth-clients` says.
    pub fn server_for_peers(&self) -> io::Result<ServerConnection> {
        ServerConnection::new(self.contexts()?.for_peers.clone()).map_err(io::Error::other)
    }

    /// The state of a connection that this server makes, to a peer at `address`.
    pub fn client(&self, address: std::net::IpAddr) -> io::Result<ClientConnection> {
        ClientConnection::new(self.contexts()?.client.clone(), address.into())
            .map_err(io::Error::other)
    }

    /// A blocking stream to a peer. The handshake is part of the first read or write.
    pub fn connect(
        &self,
        stream: TcpStream,
    ) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
        Ok(StreamOwned::new(
            self.client(stream.peer_addr()?.ip())?,
            stream,
        ))
    }

    fn contexts(&self) -> io::Result<Arc<Contexts>> {
        self.0
            .load_full()
            .ok_or_else(|| io::Error::other("TLS is not set up"))
    }
}
