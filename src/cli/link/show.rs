//! The `link` commands' answers as text.

use indicatif::HumanBytes;

use crate::cli::output::{count, lines, paragraphs, silent, table};
use crate::fanout::failover::promote::Promoted;
use crate::fanout::failover::reset::Reset;
use crate::fanout::failover::reverse::Reversed;
use crate::fanout::status::{FanoutStatus, Lag, LinkStatus, Status, TopicState};
use crate::fanout::verify::Verified;

pub fn status(status: &Status, all: bool) -> String {
    let fanouts = status.fanouts.iter().flat_map(|it| fanout(it, all));
    let none = status.fanouts.is_empty().then(|| "The site has no [[fanout]].".to_owned());
    let aside = status.set_aside.iter().map(|name| format!("Records are set aside in {name}."));
    paragraphs(none.into_iter().chain(fanouts).chain([lines(aside.chain(silent(&status.silent)))]))
}

fn fanout(it: &FanoutStatus, all: bool) -> [String; 4] {
    let mut head =
        vec![format!("Fan-out {} from {}: {}", it.name, it.url.join(","), it.state.name())];
    head.extend(it.last_error.iter().map(|why| format!("Last error: {why}")));
    head.extend(
        it.unreachable
            .iter()
            .map(|at| format!("The primary advertises {at}, which cannot be reached.")),
    );
    let (waiting, dropped) = (it.notices_waiting, it.notices_dropped);
    if waiting > 0 || dropped > 0 {
        head.push(format!("Notices: {waiting} waiting, {dropped} dropped"));
    }
    let link_row = |link: &LinkStatus| {
        let (rate, [records, seconds]) = (HumanBytes(link.bytes_per_second as u64), lag(link.lag));
        let (name, state) = (link.name.clone(), link.state.name().into());
        [name, state, link.topics.len().to_string(), format!("{rate}/s"), records, seconds]
    };
    let links = table(
        ["LINK", "STATE", "TOPICS", "RATE", "RECORDS BEHIND", "SECONDS BEHIND"],
        it.links.iter().map(link_row),
    );
    let is_calm =
        |state| matches!(state, TopicState::Mirroring | TopicState::Paused | TopicState::Promoted);
    let topics = || it.links.iter().flat_map(|link| &link.topics);
    let shown = topics().filter(|(_, it)| all || !is_calm(it.state) || it.reason.is_some());
    let rows = Vec::from_iter(shown.map(|(name, it)| {
        let [records, _] = lag(it.lag);
        [name.clone(), it.state.name().into(), records, it.reason.clone().unwrap_or_default()]
    }));
    let shown =
        (!rows.is_empty()).then(|| table(["TOPIC", "STATE", "BEHIND", "WHY"], rows.into_iter()));
    let errors = it
        .links
        .iter()
        .filter_map(|it| Some(format!("Link {}: {}", it.name, it.last_error.as_ref()?)));
    let notes = topics().flat_map(|(name, it)| {
        let notes = it.gaps.iter().map(ToString::to_string).chain(it.warnings.iter().cloned());
        notes.map(move |note| format!("{name}: {note}"))
    });
    [lines(head), links, shown.unwrap_or_default(), lines(errors.chain(notes))]
}

fn lag(lag: Lag) -> [String; 2] {
    match lag.age_seconds {
        Some(_) => [lag.records.to_string(), format!("{:.1}", lag.seconds)],
        None => ["-".into(), "-".into()],
    }
}

pub fn verified(it: &Verified) -> String {
    let (topics, groups) = (count(it.topics, "topic"), count(it.groups, "group"));
    let (batches, bytes) = (it.batches, HumanBytes(it.bytes));
    let mut summary =
        format!("Compared {topics} and {groups}. Batches alike: {batches} ({bytes}).");
    if it.compacted > 0 {
        summary += &format!(" Compacted on one side only: {}.", it.compacted);
    }
    let behind = it.behind.iter().map(|what| format!("behind: {what}"));
    let differences = it.differences.iter().map(|what| format!("DIFFERENT: {what}"));
    let verdict = match (it.differences.is_empty(), it.behind.is_empty()) {
        (true, true) => "The mirrors agree with the primary.",
        (true, false) => "The mirrors agree with the primary as far as they have come.",
        (false, _) => "",
    };
    paragraphs([summary, lines(behind.chain(differences)), verdict.into()])
}

pub fn promoted(it: &Promoted, force: bool) -> String {
    let ending = match it.done {
        true => format!(
            "Promoted {}; this site takes the records now.",
            count(it.topics.len(), "topic")
        ),
        false => "This was a dry run, and nothing has changed.".into(),
    };
    paragraphs([at_stake(it, force), ending])
}

pub fn at_stake(it: &Promoted, force: bool) -> String {
    let rows = it.topics.iter().map(|topic| {
        let age = topic.lag.age_seconds.map_or("-".into(), |age| format!("{age:.1} s ago"));
        let [records, _] = lag(topic.lag);
        [topic.name.clone(), topic.state.name().into(), records, age]
    });
    // A drained topic's lag has been made up.
    let at_stake = (force || !it.done) && !it.topics.is_empty();
    let topics = at_stake.then(|| table(["TOPIC", "STATE", "RECORDS BEHIND", "AS OF"], rows));
    let fate = if it.done { "has aborted" } else { "would abort" };
    let open = it.topics.iter().filter(|_| at_stake).flat_map(|topic| {
        topic.open_transactions.iter().map(move |open| {
            let (name, partition, producer, from) =
                (&topic.name, open.partition, open.producer, open.from);
            format!(
                "--force {fate} the transaction of producer {producer} on {name}-{partition} \
                 from offset {from}, which the primary may have committed."
            )
        })
    });
    let groups = Vec::from_iter(it.groups.iter().map(|id| format!("{id:?}"))).join(", ");
    let groups =
        (!it.groups.is_empty()).then(|| format!("Groups with offsets on these topics: {groups}"));
    let warnings = it.warnings.iter().map(|warning| format!("warning: {warning}"));
    paragraphs([topics.unwrap_or_default(), lines(open.chain(groups).chain(warnings))])
}

pub fn reversed(it: &Reversed) -> String {
    let aside = it.topics.iter().filter_map(|topic| {
        let what =
            if topic.whole { "all its records are" } else { "what the promoted site lacks is" };
        Some(format!("{}: {what} set aside in {}", topic.name, topic.set_aside_as.as_ref()?))
    });
    let aside = Some(lines(aside)).filter(|it| !it.is_empty());
    let ending =
        "This site follows the promoted one now. `sluicegate link promote` here ends the failback.";
    paragraphs([aside.unwrap_or("Nothing had to be set aside.".into()), ending.into()])
}

pub fn discarded(it: &Reset) -> String {
    let rows = it.topics.iter().map(|it| {
        let (records, size) = (it.records.to_string(), HumanBytes(it.bytes).to_string());
        [
            it.name.clone(),
            records,
            size,
            it.set_aside_as.clone(),
            it.reason.clone().unwrap_or_default(),
        ]
    });
    table(["TOPIC", "RECORDS", "SIZE", "SET ASIDE AS", "WHY"], rows)
}

pub fn reset(it: &Reset) -> String {
    match it.topics.is_empty() {
        true => "No topic has diverged.".into(),
        false => {
            paragraphs([discarded(it), "These are set aside, and will be copied afresh.".into()])
        }
    }
}
