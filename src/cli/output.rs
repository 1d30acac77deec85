//! Prints a command's answer, as text or JSON. Clients choose some of the words in it, and none of
//! them may steer a terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::{bail, ensure};
use comfy_table::{Table, presets};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;

use crate::types::InstanceId;

pub fn print<T: Serialize>(
    value: &T,
    json: bool,
    text: impl FnOnce(&T) -> String,
) -> anyhow::Result<()> {
    let text = if json { escape_json(&serde_json::to_string_pretty(value)?) } else { text(value) };
    write_out(format!("{text}\n").as_bytes()).map(drop)
}

/// Says whether anyone still reads, which under `| head` is soon nobody.
pub fn write_out(bytes: &[u8]) -> anyhow::Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// Whether the pipe's reader has gone, which no write shows while there is nothing to print.
pub fn is_unread() -> bool {
    let out = io::stdout();
    let mut watched = [PollFd::new(&out, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// JSON need only escape the controls of ASCII. Any line end that is left is the layout's.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::new();
    for c in json.chars() {
        if c != '\n' && steers(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Controls, and what breaks a line or turns its direction.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn plain(text: &str) -> String {
    text.replace(steers, "?")
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(heading);
    table.add_rows(rows.map(|row| row.map(|cell| abridged(plain(&cell)))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Every row is as wide as the widest. Any topic's name fits.
fn abridged(cell: String) -> String {
    const MAX_CHARS: usize = 250;
    match cell.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}...", &cell[..end]),
        None => cell,
    }
}

/// Leaves out the empty ones.
pub fn paragraphs(all: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(all.into_iter().filter(|it| !it.is_empty())).join("\n\n")
}

pub fn lines(all: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(all.into_iter().map(|line| plain(&line))).join("\n")
}

/// What a status of the whole site ends with.
pub fn silent(instances: &[InstanceId]) -> impl Iterator<Item = String> {
    instances.iter().map(|id| format!("Instance {id} does not answer, and its part is left out."))
}

/// Shows what is about to be done, and asks unless `yes`. `deed` is such as "delete these".
pub fn confirm(plan: &str, deed: &str, yes: bool) -> anyhow::Result<()> {
    if yes {
        return Ok(());
    }
    eprintln!("{plan}\n");
    ensure!(io::stdin().is_terminal(), "nothing has changed; give --yes to {deed}");
    eprint!("Go on, and {deed}? [y/N] ");
    match io::stdin().lines().next().transpose()?.unwrap_or_default().trim() {
        "y" | "Y" | "yes" => Ok(()),
        _ => bail!("nothing has changed"),
    }
}

/// `-` stands for none.
pub fn cell(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".into(), ToString::to_string)
}
