//! The certificates that the config names: whether they are in date, and have the advertised names.

use std::path::Path;
use std::time::{Duration, SystemTime};

use humantime::format_rfc3339_seconds;

use super::Finding;
use crate::config::{ClientTls, Config, ServerTls};
use crate::security::{FileError, check_files, tls};
use crate::types::Address;

const DAY: u64 = 24 * 60 * 60;
const NOTICE: Duration = Duration::from_secs(30 * DAY);

pub fn check(config: &Config) -> Vec<Finding> {
    if let Err(error) = check_files(config) {
        return vec![Finding::failure(
            "certificates and keys",
            error,
            "correct that file; the next start would be refused",
        )];
    }
    let (accepting, dialling) = config.tls_tables();
    let chains = accepting.iter().map(|it| &it.cert).chain(dialling.iter().flat_map(|it| &it.cert));
    let authorities = accepting.iter().flat_map(|it: &ServerTls| &it.client_ca);
    let authorities = authorities.chain(dialling.iter().flat_map(|it: &ClientTls| &it.ca));
    let mut files =
        Vec::from_iter(chains.map(|it| (it, true)).chain(authorities.map(|it| (it, false))));
    files.sort();
    files.dedup();
    let dates = files.into_iter().map(|(file, is_chain)| dates(file, is_chain).map(Some));

    let listeners = config
        .listeners
        .iter()
        .filter_map(|it| Some((&it.tls.as_ref()?.cert, it.advertise.as_ref()?)));
    let peer = config.peer.tls.as_ref().map(|it| &it.cert).zip(config.peer.advertise.as_ref());
    let names = listeners.chain(peer).map(|(file, advertised)| name(file, advertised));
    let unreadable = |error| Some(Finding::failure("certificates", error, "correct that file"));
    dates.chain(names).filter_map(|it| it.unwrap_or_else(unreadable)).collect()
}

/// A chain needs all its certificates, and of a file of authorities one may be enough.
fn dates(file: &Path, is_chain: bool) -> Result<Finding, FileError> {
    let (subject, now, terms) = (file.display(), SystemTime::now(), tls::terms(file)?);
    let (starts, ends) = (terms.iter().map(|it| it.start), terms.iter().map(|it| it.end));
    let (start, end) =
        if is_chain { starts.max().zip(ends.min()) } else { starts.min().zip(ends.max()) }
            .expect("a file with no certificate is an error");
    let (from, until) = (format_rfc3339_seconds(start), format_rfc3339_seconds(end));
    let renew = "renew it; the new file is taken without a restart";
    Ok(match end.duration_since(now) {
        _ if now < start => Finding::failure(
            subject,
            format_args!("is not valid before {from}"),
            "check this machine's clock",
        ),
        Err(_) => Finding::failure(subject, format_args!("expired at {until}"), renew),
        Ok(left) if left < NOTICE => {
            Finding::warning(subject, format_args!("expires at {until}"), renew)
        }
        Ok(_) => Finding::ok(subject, format_args!("is valid until {until}")),
    })
}

fn name(file: &Path, Address { host, .. }: &Address) -> Result<Option<Finding>, FileError> {
    Ok((!tls::has_name(file, host)?).then(|| {
        let cure =
            "have it issued with that among its alternative names, or advertise one that it has";
        Finding::failure(file.display(), format_args!("lacks the advertised name {host}"), cure)
    }))
}
