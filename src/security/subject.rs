//! A certificate's term, and its subject as Kafka names it, so that the same ACLs fit.
//!
//! That is Java's form of RFC 2253, which knows fewer attribute names than other libraries do, and
//! escapes more.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use der::asn1::{AnyRef, GeneralizedTime, ObjectIdentifier, UtcTime};
use der::{Decode, Encode, ErrorKind, Reader, SliceReader, Tag, Tagged};

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// In a certificate they follow the serial number, algorithm and issuer (RFC 5280).
const VALIDITY: usize = 3;
const SUBJECT: usize = 4;

fn field(certificate: &[u8], place: usize) -> der::Result<Vec<AnyRef<'_>>> {
    let signed = parts(AnyRef::from_der(certificate)?)?;
    let fields = parts(*signed.first().ok_or(ErrorKind::Failed)?)?;
    let mut after_version = fields.into_iter().skip_while(|it| it.tag().is_context_specific());
    parts(after_version.nth(place).ok_or(ErrorKind::Failed)?)
}

pub fn term(certificate: &[u8]) -> der::Result<Range<SystemTime>> {
    let time = |it: AnyRef| match it.tag() {
        Tag::UtcTime => it.decode_as::<UtcTime>().map(|it| UNIX_EPOCH + it.to_unix_duration()),
        _ => it.decode_as::<GeneralizedTime>().map(|it| UNIX_EPOCH + it.to_unix_duration()),
    };
    let [start, end] = field(certificate, VALIDITY)?[..] else {
        return Err(ErrorKind::Failed.into());
    };
    Ok(time(start)?..time(end)?)
}

pub fn subject(certificate: &[u8]) -> der::Result<String> {
    let levels = field(certificate, SUBJECT)?;
    let level = |set| {
        let attributes: der::Result<Vec<_>> = parts(set)?.into_iter().map(attribute).collect();
        Ok(attributes?.join("+"))
    };
    Ok(levels.into_iter().rev().map(level).collect::<der::Result<Vec<_>>>()?.join(","))
}

fn parts(whole: AnyRef<'_>) -> der::Result<Vec<AnyRef<'_>>> {
    let (mut reader, mut parts) = (SliceReader::new(whole.value())?, Vec::new());
    while !reader.is_finished() {
        parts.push(reader.decode()?);
    }
    Ok(parts)
}

fn attribute(pair: AnyRef) -> der::Result<String> {
    let [kind, value] = parts(pair)?[..] else { return Err(ErrorKind::Failed.into()) };
    let kind = kind.decode_as::<ObjectIdentifier>()?.to_string();
    let keyword = KEYWORDS.iter().find(|(oid, _)| *oid == kind).map(|(_, keyword)| *keyword);
    Ok(match keyword.zip(text(value)) {
        Some((keyword, text)) => format!("{keyword}={}", escaped(&text)),
        None => {
            let hex: String = value.to_der()?.iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{}=#{hex}", keyword.unwrap_or(&kind))
        }
    })
}

/// None if it is no valid text, so that no two subjects come to one name.
fn text(value: AnyRef) -> Option<String> {
    let bytes = value.value();
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            String::from_utf8(bytes.to_vec()).ok()
        }
        Tag::TeletexString => Some(bytes.iter().map(|&byte| char::from(byte)).collect()),
        Tag::BmpString => {
            let (units, []) = bytes.as_chunks() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes))
                .map(Result::ok)
                .collect()
        }
        _ => None,
    }
}

fn escaped(text: &str) -> String {
    const BLANKS: [char; 2] = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(BLANKS).len()..text.trim_end_matches(BLANKS).len();
    let escape = |(at, c): (usize, char)| match c {
        '\0' => "\\00".to_owned(),
        _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.char_indices().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, KeyPair};

    use super::*;

    fn name_of(attributes: impl IntoIterator<Item = (DnType, DnValue)>) -> String {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        attributes.into_iter().for_each(|(kind, it)| params.distinguished_name.push(kind, it));
        subject(params.self_signed(&KeyPair::generate().unwrap()).unwrap().der()).unwrap()
    }

    /// Each expected name is what Java 17's `X500Principal.getName` gives.
    #[test]
    fn a_subject_is_named_as_java_names_it() {
        let common = |text: &str| (DnType::CommonName, text.into());
        let (country, firm) = (DnType::CountryName, DnType::OrganizationName);
        let usual = [(country, "DE".into()), (firm, "Acme, Inc.".into()), common("app")];
        assert_eq!(name_of(usual), r"CN=app,O=Acme\, Inc.,C=DE");
        assert_eq!(name_of([common("  a=b#c+é ")]), r"CN=\ \ a\=b\#c\+é\ ");

        let email = DnType::CustomDnType(vec![1, 2, 840, 113_549, 1, 9, 1]);
        let email = (email, DnValue::Ia5String("a@b".try_into().unwrap()));
        assert_eq!(name_of([common("app"), email]), "1.2.840.113549.1.9.1=#1603614062,CN=app");
        assert_eq!(name_of([]), "");
    }
}
