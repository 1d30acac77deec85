//! The issuer of OAUTHBEARER's tokens, and the task that keeps its keys current.
//!
//! Keys come only from where the config says, never from a token. A read that fails leaves them as
//! they were.

mod keys;
#[cfg(test)]
mod tests;
mod token;

use std::path::Path;
use std::time::{Duration, SystemTime};

use hyper::{Request, StatusCode, Uri, header};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use self::keys::KeySet;
pub use self::token::{Grant, TokenError};
use super::FileError;
use super::http::{self, HttpError};
use super::tls::Dialler;
use crate::config::{ClientTls, KeySource, OAuthConfig, read_text};
use crate::types::{Address, Seldom, blocking};

/// The least time between two reads, however many tokens name unknown keys.
const PAUSE: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_FETCH_BYTES: usize = 1 << 20;

pub struct Issuer {
    config: OAuthConfig,
    tls: Option<Dialler>,
    /// Ticks after each read, also one that has failed.
    keys: watch::Sender<KeySet>,
    wanted: Notify,
}

/// Reads the files that `config` names. A URL is not asked: its server may be down for now.
pub fn check_files(config: &OAuthConfig) -> Result<(), FileError> {
    if let KeySource::File(file) = &config.jwks {
        let problem = match read_file(file) {
            Ok(keys) if keys.count() > 0 => return Ok(()),
            Ok(_) => "it holds no RSA, EC or OKP key for signatures".to_owned(),
            Err(error) => error.to_string(),
        };
        return Err(FileError::Keys { file: file.clone(), problem });
    }
    client_tls(config).as_ref().map(super::tls::client).transpose().map(drop)
}

fn client_tls(config: &OAuthConfig) -> Option<ClientTls> {
    config.jwks.has_tls().then(|| ClientTls { ca: config.ca.clone(), ..ClientTls::default() })
}

fn read_file(file: &Path) -> Result<KeySet, HttpError> {
    Ok(KeySet::parse(read_text(file)?.as_bytes())?)
}

impl Issuer {
    pub fn new(config: &OAuthConfig) -> Result<Self, FileError> {
        let tls = client_tls(config).map(|tls| Dialler::start("security.oauthbearer.ca", &tls));
        let (keys, wanted) = Default::default();
        Ok(Self { config: config.clone(), tls: tls.transpose()?, keys, wanted })
    }

    /// A token of an unknown key waits for the next read, in case the issuer has a new one.
    pub async fn verify(&self, token: &str) -> Result<Grant, TokenError> {
        let verify = |keys: &KeySet| {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            token::verify(token, keys, &self.config, now)
        };
        let mut keys = self.keys.subscribe();
        let verdict = verify(&keys.borrow_and_update());
        if verdict != Err(TokenError::UnknownKey) {
            return verdict;
        }
        self.wanted.notify_one();
        keys.changed().await.expect("this holds the sender");
        verify(&keys.borrow())
    }

    /// Runs for ever.
    pub async fn keep_current(&self) {
        let warning = Seldom::default();
        loop {
            let read = self.read().await;
            let outcome = if read.is_ok() { "read" } else { "failed" };
            metrics::counter!("sluicegate_jwks_reads_total", "outcome" => outcome).increment(1);
            self.keys.send_modify(|keys| match read {
                Ok(new) => *keys = new,
                Err(error) if warning.is_due() => tracing::warn!(
                    "cannot read security.oauthbearer.jwks, so {} earlier keys stay in use: {error}",
                    keys.count()
                ),
                Err(_) => {}
            });
            sleep(PAUSE).await;
            let rest = self.config.refresh_period.saturating_sub(PAUSE);
            let _early_or_on_time = timeout(rest, self.wanted.notified()).await;
        }
    }

    async fn read(&self) -> Result<KeySet, HttpError> {
        match self.config.jwks.clone() {
            KeySource::File(file) => blocking(move || read_file(&file)).await,
            KeySource::Url(url) => timeout(FETCH_TIMEOUT, self.fetch(&url))
                .await
                .map_err(|_| format!("no whole answer within {FETCH_TIMEOUT:?}"))?,
        }
    }

    async fn fetch(&self, url: &Uri) -> Result<KeySet, HttpError> {
        let authority = url.authority().expect("the config has checked it");
        let port = authority.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        let to = Address { host: authority.host().trim_matches(['[', ']']).to_owned(), port };
        let request = Request::get(url.path_and_query().map_or("/", |path| path.as_str()))
            .header(header::HOST, authority.as_str())
            .header(header::ACCEPT, "application/json")
            .header(header::USER_AGENT, env!("CARGO_PKG_NAME"))
            .body(Default::default())?;
        match http::exchange(&to, self.tls.as_ref(), request, MAX_FETCH_BYTES).await? {
            (StatusCode::OK, body) => Ok(KeySet::parse(&body)?),
            (status, _) => Err(format!("it answers {status}").into()),
        }
    }
}
