//! Bars for long work. They are drawn only if standard error is a terminal, and go when dropped.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(250);

fn bar(total: u64, amounts: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(&format!("[{{bar:30}}] {amounts}, {{elapsed}} {{wide_msg}}"));
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(TICK);
    bar
}

pub fn bytes(total: u64) -> ProgressBar {
    bar(total, "{bytes}/{total_bytes}")
}

/// For work whose whole is known only as the most that has been left.
pub struct Countdown(pub ProgressBar);

impl Countdown {
    pub fn of(things: &str) -> Self {
        Self(bar(0, &format!("{{pos}}/{{len}} {things}")))
    }

    pub fn show(&self, left: u64, note: impl Into<String>) {
        let total = self.0.length().unwrap_or(0).max(left);
        self.0.set_length(total);
        self.0.set_position(total - left);
        self.0.set_message(note.into());
    }
}

/// What `--wait` does: asks again every `period` while the answer may change, and gives the last.
pub fn ask_while<T>(
    may_change: impl Fn(&T) -> bool,
    wait: Option<Duration>,
    period: Duration,
    ask: impl Fn() -> T,
) -> T {
    let (began, mut answer) = (Instant::now(), ask());
    while may_change(&answer) && wait.is_some_and(|wait| began.elapsed() < wait) {
        std::thread::sleep(period);
        answer = ask();
    }
    answer
}
