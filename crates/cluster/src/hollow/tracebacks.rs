//! This module finds Go's panics and Python's exceptions in a log.

use itertools::Itertools;
use serde_json::Value;

const PYTHON: &str = "Traceback (most recent call last):\n";
/// controller-runtime and client-go log this when they recover from a panic.
const RECOVERED: &str = "Observed a panic";
const LINES: usize = 30;

/// Returns the traceback with which a program ended.
pub fn last_crash(log: &str) -> Option<String> {
    let is_a_go_crash =
        |line: &&str| line.starts_with("panic: ") || line.starts_with("fatal error: ");
    if log.lines().any(|line| is_a_go_crash(&line)) {
        // Go names the cause first, and Python last.
        return Some(log.lines().skip_while(|line| !is_a_go_crash(line)).take(LINES).join("\n"));
    }
    let (_, frames) = log.rsplit_once(PYTHON)?;
    Some(format!("{PYTHON}{}", frames.lines().tail(LINES).join("\n")))
}

/// Returns Python's last exception, with the function that raised it.
pub fn last_exception(log: &str) -> Option<String> {
    let mut traceback = log.rsplit_once(PYTHON)?.1.lines();
    let frames = traceback.clone().take_while(|line| line.starts_with(' '));
    let place = frames.filter(|line| line.contains("File ")).last()?;
    let exception = traceback.find(|line| !line.starts_with(' '))?;
    Some(format!("{exception}, in {}", place.rsplit(", in ").next()?))
}

/// Returns the last panic that a Go controller has recovered from.
pub fn last_recovered_panic(log: &str) -> Option<String> {
    let line = log.lines().rfind(|line| line.contains(RECOVERED))?;
    // zap logs the cause as a field of a JSON object, which may follow other columns.
    let fields = line.find('{').and_then(|start| line[start..].parse::<Value>().ok());
    match fields.as_ref().and_then(|fields| fields["panic"].as_str()) {
        Some(cause) => Some(cause.into()),
        None => Some(line[line.find(RECOVERED)?..].chars().take(300).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_cut_out_of_its_log() {
        let go = "panic: no such group\n\ngoroutine 1 [running]:\nmain.main()";
        assert_eq!(last_crash(&format!("starting\n{go}\n")).unwrap(), go);
        let python = format!("{PYTHON}  File \"a.py\", line 1, in read\n    f()\nKeyError: 'cpu'");
        let log = format!("{PYTHON}OSError: earlier\nstarting\n{python}\n");
        assert_eq!(last_crash(&log).unwrap(), python);
        assert_eq!(last_exception(&log).unwrap(), "KeyError: 'cpu', in read");
        assert_eq!(last_crash("error: don't panic: it will be retried"), None);
    }

    #[test]
    fn a_recovered_panic_is_named_in_each_format_of_log() {
        for line in [
            r#"{"msg":"Observed a panic","panic":"index out of range","stacktrace":"a"}"#,
            "2026-01-01T00:00:00Z\tERROR\tObserved a panic\t{\"panic\": \"index out of range\"}",
            r#"E0101 00:00:00 1 panic.go:262] "Observed a panic" panic="index out of range""#,
        ] {
            let panic = last_recovered_panic(&format!("starting\n{line}\nretrying\n")).unwrap();
            assert!(
                panic.contains("index out of range") && !panic.contains("stacktrace"),
                "{panic}"
            );
        }
    }
}
