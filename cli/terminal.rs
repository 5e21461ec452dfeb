//! Stdout and stderr. Messages and logs go above the progress bar, if one is showing, and the
//! URLs in them lose their secrets on the way.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use mosey_model::redact;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A result. Unlike `println!` it does not panic when the reader has gone.
pub(crate) fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// For a command that has work left, and goes on with it when the reader has gone.
pub(crate) fn print_if_read(line: impl Display) -> io::Result<()> {
    print(line).or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

pub(crate) fn say(line: impl Display) {
    let _ = AboveBars.write_all(format!("{line}\n").as_bytes());
}

/// Shows only on a terminal, and goes when it is dropped.
pub(crate) fn progress(template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).expect("the templates are constants").progress_chars("=> ");
    let bar = BARS.add(ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// Each write is a whole message, so no URL is split between two.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let message = redact::urls(&String::from_utf8_lossy(bytes));
        BARS.suspend(|| io::stderr().write_all(message.as_bytes())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Only mosey's own events: a library's may repeat for each retry, or show a login.
pub(crate) fn start_logging(is_service: bool) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| AboveBars)
        .with_target(false)
        .log_internal_errors(false);
    let (lines, of_each_url) = match is_service {
        true if io::stderr().is_terminal() => (lines.boxed(), LevelFilter::INFO),
        true => (
            lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
            LevelFilter::INFO,
        ),
        // A command sums up what happens to its URLs by itself.
        false => (lines.without_time().with_level(false).boxed(), LevelFilter::OFF),
    };
    let ours = Targets::new()
        .with_target("mosey", LevelFilter::INFO)
        .with_target("mosey_worker::observe", of_each_url);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
