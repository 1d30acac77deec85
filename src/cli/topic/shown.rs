//! How `topic consume` prints a record.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::cli::output::{cell, escape_json, plain};
use crate::protocol::Record;

/// The end of the year 9999, in milliseconds.
const LAST_TIME: u64 = 253_402_300_799_999;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Print each record's key first, and then this
    #[arg(long, short = 'K', value_name = "TEXT")]
    key_separator: Option<String>,
    /// Print each record's headers before that
    #[arg(long)]
    headers: bool,
    /// Print each record's partition, offset and time before that
    #[arg(long)]
    offsets: bool,
}

impl Flags {
    pub fn all() -> Self {
        Self { key_separator: Some("\t".into()), headers: true, offsets: true }
    }
}

pub struct Printer<'a> {
    flags: &'a Flags,
    json: bool,
    /// A pipe gets a record's bytes as they are.
    is_terminal: bool,
    pub out: Vec<u8>,
}

impl<'a> Printer<'a> {
    pub fn new(flags: &'a Flags, json: bool) -> Self {
        Self { flags, json, is_terminal: io::stdout().is_terminal(), out: Vec::new() }
    }

    pub fn push(&mut self, (topic, partition): &(String, i32), record: &Record) -> io::Result<()> {
        let (offset, time) = (record.offset.0, record.timestamp.0);
        if self.json {
            let headers = record
                .headers()
                .map(|(name, value)| json!({ "key": bytes(Some(name)), "value": bytes(value) }));
            let shown = json!({
                "topic": topic, "partition": partition, "offset": offset, "timestamp": time,
                "key": bytes(record.key), "value": bytes(record.value), "headers": Vec::from_iter(headers),
            });
            return writeln!(self.out, "{}", escape_json(&shown.to_string()));
        }
        if self.flags.offsets {
            write!(self.out, "{partition}\t{offset}\t{}\t", self::time(time))?;
        }
        if self.flags.headers {
            for ((name, value), before) in
                record.headers().zip([""].into_iter().chain(std::iter::repeat(",")))
            {
                self.field(before, Some(name));
                self.field("=", value);
            }
            self.out.push(b'\t');
        }
        if self.flags.key_separator.is_some() {
            self.field("", record.key);
        }
        self.field(self.flags.key_separator.as_deref().unwrap_or_default(), record.value);
        writeln!(self.out)
    }

    fn field(&mut self, before: &str, bytes: Option<&[u8]>) {
        self.out.extend(before.as_bytes());
        match bytes.unwrap_or_default() {
            bytes if self.is_terminal => {
                self.out.extend(plain(&String::from_utf8_lossy(bytes)).as_bytes())
            }
            bytes => self.out.extend(bytes),
        }
    }
}

pub fn time(millis: i64) -> String {
    let millis = u64::try_from(millis).ok().filter(|it| *it <= LAST_TIME);
    cell(&millis.map(|it| humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(it))))
}

/// Null, a string, or for what is not UTF-8 `{"base64": "..."}`.
fn bytes(bytes: Option<&[u8]>) -> Value {
    let shown = |bytes| {
        str::from_utf8(bytes)
            .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
    };
    bytes.map(shown).unwrap_or_default()
}
