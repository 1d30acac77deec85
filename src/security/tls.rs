//! Turns the config's `tls` tables into rustls's settings. They follow their files. An error names
//! the file at fault, and never quotes it.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::client::verify_server_name;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier,
    WantsVersions,
};

use super::{FileError, Watched, subject};
use crate::config::{ClientTls, ServerTls, read_text};

/// What a connection to a server starts TLS with.
#[derive(Clone)]
pub struct Dialler {
    config: Watched<Arc<ClientConfig>>,
    server_name: Option<String>,
}

/// What a connection from a client starts TLS with.
pub type Acceptor = Watched<Arc<ServerConfig>>;

impl Dialler {
    /// `key` names the table in the log.
    pub fn start(key: &str, tls: &ClientTls) -> Result<Self, FileError> {
        let (files, own) = ([&tls.ca, &tls.cert, &tls.key], tls.clone());
        let files = files.into_iter().flatten().cloned().collect();
        let config = Watched::start(key, files, move || client(&own))?;
        Ok(Self { config, server_name: tls.server_name.clone() })
    }

    pub fn config(&self) -> Arc<ClientConfig> {
        self.config.get()
    }

    /// The name that the certificate of `host` must have.
    pub fn name_of(&self, host: &str) -> Result<ServerName<'static>, FileError> {
        server_name(self.server_name.as_deref().unwrap_or(host))
    }
}

pub fn acceptor(key: &str, tls: &ServerTls) -> Result<Acceptor, FileError> {
    let files = [&tls.cert, &tls.key].into_iter().chain(&tls.client_ca).cloned().collect();
    let tls = tls.clone();
    Watched::start(key, files, move || server(&tls))
}

pub(super) fn client(tls: &ClientTls) -> Result<Arc<ClientConfig>, FileError> {
    tls.server_name.as_deref().map(server_name).transpose()?;
    let roots = tls.ca.as_deref().map_or_else(system_authorities, authorities)?;
    let builder = begin(ClientConfig::builder_with_provider).with_root_certificates(roots);
    Ok(Arc::new(match tls.cert.as_ref().zip(tls.key.as_ref()) {
        Some((cert, key)) => builder.with_client_cert_resolver(identity(cert, key)?),
        None => builder.with_no_client_auth(),
    }))
}

pub(super) fn server(tls: &ServerTls) -> Result<Arc<ServerConfig>, FileError> {
    let verifier = match &tls.client_ca {
        Some(ca) => {
            let (roots, provider) = (authorities(ca)?.into(), aws_lc_rs::default_provider().into());
            let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider).build();
            verifier.map_err(|error| unusable(ca, error))?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let builder = begin(ServerConfig::builder_with_provider).with_client_cert_verifier(verifier);
    Ok(Arc::new(builder.with_cert_resolver(identity(&tls.cert, &tls.key)?)))
}

/// When each certificate in the file is valid.
pub fn terms(file: &Path) -> Result<Vec<Range<SystemTime>>, FileError> {
    let term = |it: &CertificateDer| subject::term(it).map_err(|error| unusable(file, error));
    certificates(file)?.iter().map(term).collect()
}

/// Whether a client would take the file's first certificate to be that of `host`.
pub fn has_name(file: &Path, host: &str) -> Result<bool, FileError> {
    let chain = certificates(file)?;
    let first = ParsedCertificate::try_from(&chain[0]).map_err(|error| unusable(file, error))?;
    Ok(verify_server_name(&first, &server_name(host)?).is_ok())
}

/// What to look for in the certificate of `host`, which is a DNS name or an IP address.
fn server_name(host: &str) -> Result<ServerName<'static>, FileError> {
    host.to_owned().try_into().map_err(|_| FileError::Name(host.to_owned()))
}

fn authorities(file: &Path) -> Result<RootCertStore, FileError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
        roots.add(certificate).map_err(|error| unusable(file, error))?;
    }
    Ok(roots)
}

fn system_authorities() -> Result<RootCertStore, FileError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() { Err(FileError::NoAuthorities) } else { Ok(roots) }
}

fn begin<S: ConfigSide>(
    builder: fn(Arc<CryptoProvider>) -> ConfigBuilder<S, WantsVersions>,
) -> ConfigBuilder<S, WantsVerifier> {
    let versions =
        builder(aws_lc_rs::default_provider().into()).with_safe_default_protocol_versions();
    versions.expect("the default provider has the default versions")
}

fn identity(cert: &Path, key: &Path) -> Result<Arc<SingleCertAndKey>, FileError> {
    let chain = certificates(cert)?;
    let private = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes())
        .map_err(|_| unusable(key, "it holds no private key in PEM form without a passphrase"))?;
    let signer = aws_lc_rs::sign::any_supported_type(&private);
    let pair = CertifiedKey::new(chain, signer.map_err(|error| unusable(key, error))?);
    match pair.keys_match() {
        Ok(()) => Ok(Arc::new(pair.into())),
        Err(rustls::Error::InconsistentKeys(_)) => Err(unusable(
            key,
            format_args!("it is not the key of the first certificate in {cert:?}"),
        )),
        Err(error) => Err(unusable(cert, error)),
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let text = read(file)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(unusable(file, "it holds no certificate in PEM form")),
        Ok(found) => Ok(found),
        // The parser's message may quote a line, and the same file may hold the key.
        Err(_) => Err(unusable(file, "one of its PEM sections is damaged or cut short")),
    }
}

fn read(file: &Path) -> Result<String, FileError> {
    read_text(file).map_err(|error| unusable(file, error))
}

fn unusable(file: &Path, problem: impl Display) -> FileError {
    FileError::Tls { file: file.to_owned(), problem: problem.to_string() }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::security::testing::Authority;

    #[track_caller]
    fn check_blames<T>(outcome: Result<T, FileError>, file: &Path, problem: &str) {
        let message = outcome.err().unwrap().to_string();
        assert!(
            message.starts_with(&format!("cannot use {file:?} for TLS: {problem}")),
            "{message}"
        );
    }

    #[test]
    fn an_error_names_the_file_at_fault() {
        let authority = Authority::new();
        let (a, b) = (authority.issue("a"), authority.issue("b"));
        let server = |cert: &Path, key: &Path| {
            server(&ServerTls { cert: cert.into(), key: key.into(), client_ca: None })
        };
        let missing = a.cert.with_extension("missing");
        let cut = authority.write("cut.pem", &fs::read_to_string(&a.cert).unwrap()[..100]);
        check_blames(server(&missing, &a.key), &missing, "No such file");
        check_blames(server(&a.key, &a.key), &a.key, "it holds no certificate");
        check_blames(server(&a.cert, &b.cert), &b.cert, "it holds no private key");
        check_blames(server(&a.cert, &b.key), &b.key, "it is not the key of");
        check_blames(
            client(&ClientTls { ca: Some(cut.clone()), ..a.dialling() }),
            &cut,
            "one of its",
        );
    }

    #[test]
    fn a_client_shows_a_certificate_only_if_it_has_one() {
        let authority = Authority::new();
        let files = authority.issue("a");
        let text = [&files.cert, &files.key].map(|file| fs::read_to_string(file).unwrap()).concat();
        let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let both = Some(authority.write("both.pem", &saved_on_windows));
        let with = ClientTls { cert: both.clone(), key: both, ..files.dialling() };
        assert!(client(&with).unwrap().client_auth_cert_resolver.has_certs());
        assert!(!client(&files.dialling()).unwrap().client_auth_cert_resolver.has_certs());
    }
}
