//! Sends logs and progress messages to standard error.

use std::fmt;

use chipless_core::units::indented;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    EnvFilter,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

/// Starts the logger. A filter in `CHIPLESS_LOG`, like `chipless=debug`, overrides `show_timeline`.
pub fn start(show_timeline: bool) {
    let default =
        if show_timeline { "chipless=info" } else { "chipless=info,chipless::timeline=off" };
    let filter = EnvFilter::try_from_env("CHIPLESS_LOG").unwrap_or_else(|_| default.into());
    let logger = tracing_subscriber::fmt().log_internal_errors(false).with_writer(std::io::stderr);
    logger.with_env_filter(filter).event_format(PlainFormat).init();
}

/// Prints only the message, with a prefix if it is a warning or an error.
struct PlainFormat;

impl<S, N> FormatEvent<S, N> for PlainFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        match *event.metadata().level() {
            Level::ERROR => write!(writer, "error: ")?,
            Level::WARN => write!(writer, "warning: ")?,
            _ => {}
        }
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        writeln!(writer, "{}", indented(&message, 2))
    }
}
