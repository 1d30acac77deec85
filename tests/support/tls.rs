//! A certificate authority, with its files in a directory that goes when it does.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tempfile::TempDir;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
    /// The file of its own certificate.
    pub ca: PathBuf,
}

pub struct Pair {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, uuid::Uuid::new_v4().to_string());
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let dir = TempDir::new().unwrap();
        let ca = dir.path().join("ca.pem");
        fs::write(&ca, issuer.pem()).unwrap();
        Self { issuer, dir, ca }
    }

    /// A certificate of `O=Acme,CN=name`, for these hosts.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> Pair {
        self.issue_with(name, hosts, |_| {})
    }

    pub fn issue_with(
        &self,
        name: &str,
        hosts: &[&str],
        change: impl FnOnce(&mut CertificateParams),
    ) -> Pair {
        let key = KeyPair::generate().unwrap();
        let hosts = Vec::from_iter(hosts.iter().map(ToString::to_string));
        let mut params = CertificateParams::new(hosts).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationName, "Acme");
        change(&mut params);
        let cert = params.signed_by(&key, &self.issuer).unwrap().pem();
        Pair {
            cert: self.write(&format!("{name}.pem"), &cert),
            key: self.write(&format!("{name}.key"), &key.serialize_pem()),
        }
    }

    /// One for a server on loopback.
    pub fn issue_local(&self) -> Pair {
        self.issue("local", &["127.0.0.1", "localhost"])
    }

    /// Writes a file whole, or not at all.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let [draft, file] = ["draft", name].map(|name| self.dir.path().join(name));
        fs::write(&draft, text).and_then(|()| fs::rename(&draft, &file)).unwrap();
        file
    }

    /// A client that trusts this authority, and shows `own` if it is asked.
    pub fn client(&self, own: Option<&Pair>) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        Arc::new(match own {
            Some(own) => builder.with_client_cert_resolver(own.load()),
            None => builder.with_no_client_auth(),
        })
    }
}

impl Pair {
    /// What stands for it in a `tls` table.
    pub fn keys(&self) -> String {
        format!("cert = {:?}, key = {:?}", self.cert, self.key)
    }

    pub fn server(&self) -> Arc<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        Arc::new(builder.with_no_client_auth().with_cert_resolver(self.load()))
    }

    fn load(&self) -> Arc<SingleCertAndKey> {
        let chain = vec![CertificateDer::from_pem_file(&self.cert).unwrap()];
        let key = PrivateKeyDer::from_pem_file(&self.key).unwrap();
        Arc::new(CertifiedKey::from_der(chain, key, &default_provider()).unwrap().into())
    }
}
