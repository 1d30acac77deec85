//! Turns the config's `tls` tables into rustls's settings. An error names the file at fault, and
//! never quotes it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier,
    WantsVersions,
};

use crate::config::{ClientTls, Config, read_text};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot use {file:?} for TLS: {problem}")]
    File { file: PathBuf, problem: String },
    #[error("{0:?} is not a name that a TLS certificate can have")]
    Name(String),
}

pub fn client(tls: &ClientTls) -> Result<Arc<ClientConfig>, TlsError> {
    tls.server_name.as_deref().map(server_name).transpose()?;
    let mut roots = RootCertStore::empty();
    for certificate in certificates(&tls.ca)? {
        roots.add(certificate).map_err(|error| unusable(&tls.ca, error))?;
    }
    let builder = begin(ClientConfig::builder_with_provider).with_root_certificates(roots);
    Ok(Arc::new(match tls.cert.as_ref().zip(tls.key.as_ref()) {
        Some((cert, key)) => builder.with_client_cert_resolver(identity(cert, key)?),
        None => builder.with_no_client_auth(),
    }))
}

/// Asks for no client certificate.
pub fn server(cert: &Path, key: &Path) -> Result<Arc<ServerConfig>, TlsError> {
    let builder = begin(ServerConfig::builder_with_provider).with_no_client_auth();
    Ok(Arc::new(builder.with_cert_resolver(identity(cert, key)?)))
}

/// What to look for in the certificate of `host`, which is a DNS name or an IP address.
pub fn server_name(host: &str) -> Result<ServerName<'static>, TlsError> {
    host.to_owned().try_into().map_err(|_| TlsError::Name(host.to_owned()))
}

/// Reads every certificate and key that `config` names.
pub fn check_files(config: &Config) -> Result<(), TlsError> {
    config.site.etcd_tls.as_ref().map(client).transpose()?;
    if let Some(tls) = &config.peer.tls {
        server(&tls.cert, &tls.key)?;
        client(&tls.dialling())?;
    }
    Ok(())
}

fn begin<S: ConfigSide>(
    builder: fn(Arc<CryptoProvider>) -> ConfigBuilder<S, WantsVersions>,
) -> ConfigBuilder<S, WantsVerifier> {
    let versions =
        builder(aws_lc_rs::default_provider().into()).with_safe_default_protocol_versions();
    versions.expect("the default provider has the default versions")
}

fn identity(cert: &Path, key: &Path) -> Result<Arc<SingleCertAndKey>, TlsError> {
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

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let text = read(file)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(unusable(file, "it holds no certificate in PEM form")),
        Ok(found) => Ok(found),
        // The parser's message may quote a line, and the same file may hold the key.
        Err(_) => Err(unusable(file, "one of its PEM sections is damaged or cut short")),
    }
}

fn read(file: &Path) -> Result<String, TlsError> {
    read_text(file).map_err(|error| unusable(file, error))
}

fn unusable(file: &Path, problem: impl Display) -> TlsError {
    TlsError::File { file: file.to_owned(), problem: problem.to_string() }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::security::testing::Authority;

    #[track_caller]
    fn check_blames<T>(outcome: Result<T, TlsError>, file: &Path, problem: &str) {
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
        let missing = a.cert.with_extension("missing");
        let cut = authority.write("cut.pem", &fs::read_to_string(&a.cert).unwrap()[..100]);
        check_blames(server(&missing, &a.key), &missing, "No such file");
        check_blames(server(&a.key, &a.key), &a.key, "it holds no certificate");
        check_blames(server(&a.cert, &b.cert), &b.cert, "it holds no private key");
        check_blames(server(&a.cert, &b.key), &b.key, "it is not the key of");
        check_blames(client(&ClientTls { ca: cut.clone(), ..a.dialling() }), &cut, "one of its");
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
