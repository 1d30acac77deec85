//! The examples that `--help` ends with, and the reference that is made from the help.

/// Each command shows those that begin with its words.
const EXAMPLES: &[&str] = &[
    "serve",
    "serve --config /etc/sluicegate/sluicegate.toml",
    "serve --listen 0.0.0.0:9092 --advertise gw.example.com:9092",
    "config check sluicegate.toml",
    "topic list 'prices.*'",
    "topic create orders --partitions 12 --config retention.ms=86400000",
    "topic describe orders",
    "topic alter orders --partitions 24 --unset retention.ms",
    "topic delete orders --yes",
    "topic produce prices.metals -K : < prices.txt",
    "topic consume prices.metals -K : --to-end",
    "topic consume orders --from -10 --offsets --headers",
    "topic consume orders --from '2h ago' --json",
    "topic consume orders --group audit --count 100",
    "group list",
    "group describe billing",
    "group seek billing --to end",
    "group seek billing --topic orders --to 2027-01-31T12:00:00Z --dry-run",
    "group delete billing",
    "link status --all",
    "link pause prices",
    "link resume",
    "link verify prices",
    "link verify hq --wait 30s",
    "link promote hq --dry-run",
    "link reverse branch",
    "link reset prices --topic prices.metals",
    "forward status",
    "forward status to-hub --wait 30s",
    "forward pause to-hub",
    "forward resume to-hub",
    "forward skip to-hub --topic sensors.wind --partition 0",
    "site status",
    "site drain 3",
    "site rebalance --replicas 3 --dry-run",
    "site remove 3",
    "site restore --config sluicegate.toml 1/site.json 2/site.json 3/site.json",
    "user list --principal admin --password-file admin.txt",
    "user set billing < password.txt",
    "user delete billing",
    "acl list --user billing",
    "acl create --user billing --operation read --topic orders. --group billing --prefixed",
    "acl delete --user billing --group billing",
    "route FOO-1",
    "ready --topic orders --wait 30s",
    "reload",
    "doctor",
    "doctor --bootstrap gw.example.com:9092 --tls",
    "doctor --config /etc/sluicegate/sluicegate.toml",
    "log verify --data-dir /var/lib/sluicegate",
    "log dump orders 0",
    "log dump orders --records --from 1000 --json",
    "log repair --from /backups/monday",
    "log repair orders 0 --give-up",
    "completions bash > /etc/bash_completion.d/sluicegate",
];

/// `path` is the words that lead to `command`, each with a space after it.
pub fn add(command: clap::Command, path: &str) -> clap::Command {
    let own = EXAMPLES.iter().filter(|it| !path.is_empty() && format!("{it} ").starts_with(path));
    let own: String = own.map(|it| format!("\n  sluicegate {it}")).collect();
    let command =
        if own.is_empty() { command } else { command.after_help(format!("Examples:{own}")) };
    command.mut_subcommands(|it| {
        let path = format!("{path}{} ", it.get_name());
        add(it, &path)
    })
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use clap::Arg;

    use super::*;
    use crate::cli::definition;

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test reference -->\n";

    #[test]
    fn every_example_is_a_valid_command() {
        for example in EXAMPLES {
            let command = example.split(['<', '>']).next().unwrap();
            let parts = command.split('\'').enumerate();
            let words = parts.flat_map(|(place, it)| {
                if place % 2 == 0 { it.split_whitespace().collect() } else { vec![it] }
            });
            if let Err(error) =
                definition().try_get_matches_from(["sluicegate"].into_iter().chain(words))
            {
                panic!("{example}: {error}");
            }
        }
    }

    fn rows<'a>(page: &mut String, args: impl Iterator<Item = &'a Arg>) {
        for (place, arg) in args.filter(|it| it.get_help().is_some()).enumerate() {
            *page += if place == 0 { "\n| | |\n|---|---|\n" } else { "" };
            let name = arg.get_value_names().map_or(String::new(), |it| it[0].to_string());
            let name = if arg.get_action().takes_values() { name } else { String::new() };
            let flags = [
                arg.get_short().map(|it| format!("-{it},")),
                arg.get_long().map(|it| format!("--{it}")),
                Some(name),
            ];
            let default =
                arg.get_default_values().first().filter(|_| arg.get_action().takes_values());
            let default =
                default.map(|it| format!(" [default: {}]", it.display())).unwrap_or_default();
            let variable =
                arg.get_env().map(|it| format!(" Or `{}`.", it.display())).unwrap_or_default();
            let (flags, help) =
                (Vec::from_iter(flags.into_iter().flatten()).join(" "), arg.get_help().unwrap());
            writeln!(page, "| `{}` | {help}{default}.{variable} |", flags.trim()).unwrap();
        }
    }

    fn describe(page: &mut String, command: &clap::Command, path: &str) {
        for it in command.get_subcommands() {
            let path = format!("{path} {}", it.get_name());
            if it.has_subcommands() {
                describe(page, it, &path);
                continue;
            }
            let examples =
                it.get_after_help().unwrap_or_else(|| panic!("{path} has no example")).to_string();
            let examples = examples.trim_start_matches("Examples:").replace("\n  ", "\n");
            writeln!(
                page,
                "\n## {}\n\n{}.\n\n```sh{examples}\n```",
                path.trim(),
                it.get_about().unwrap()
            )
            .unwrap();
            rows(page, it.get_arguments().filter(|it| !it.is_global_set()));
        }
    }

    #[test]
    fn the_reference_is_current() {
        let (written, all) = (std::fs::read_to_string(PAGE).unwrap(), definition());
        let mut page = written.split_once(MARKER).unwrap().0.to_owned() + MARKER;
        for (port, command) in [("Kafka", "topic"), ("admin", "site")] {
            writeln!(page, "\n## Flags for the {port} port").unwrap();
            rows(&mut page, all.find_subcommand(command).unwrap().get_arguments());
        }
        describe(&mut page, &all, "");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(PAGE, page).unwrap();
        } else {
            assert!(written == page, "{PAGE} is stale; run UPDATE_DOCS=1 cargo test reference");
        }
    }
}
