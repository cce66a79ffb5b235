//! The commands, examples and links of the README and the docs.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use common::{HEADER, Ran, Sandbox, cluster, run};

/// The tutorial's examples build on each other, so it has a test of its own.
const TUTORIAL: &str = "docs/getting-started/tutorial.md";

/// A command with one of these needs a cluster or a registry, and is only parsed here.
const NEEDS_MORE: [&str; 9] =
    ["setup", "up", "down", "fault", "watch", "pool", "--backend", "--kubeconfig", "--confirm"];

/// Returns the path and the text of the README and of every page under `docs`.
fn pages() -> Vec<(PathBuf, String)> {
    let mut pages = Vec::new();
    let mut paths = vec![PathBuf::from("README.md"), PathBuf::from("docs")];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(&path).unwrap() {
                paths.push(entry.unwrap().path());
            }
        } else if path.extension().is_some_and(|extension| extension == "md") {
            let text = fs::read_to_string(&path).unwrap();
            pages.push((path, text));
        }
    }
    pages
}

fn blocks(text: &str, language: &str) -> Vec<String> {
    let blocks = text.split("```").skip(1).step_by(2);
    let bodies = blocks.filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n'));
    // One in a list is indented as its closing fence is.
    let dedent = |body: &str| {
        let (lines, indent) = body.rsplit_once('\n').unwrap();
        lines
            .lines()
            .map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line)))
            .collect()
    };
    bodies.map(dedent).collect()
}

/// With the files that the docs take the reader to have.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::empty();
    symlink(fs::canonicalize("scenarios").unwrap(), sandbox.path("scenarios")).unwrap();
    sandbox.write("raycluster.yaml", cluster("v6e-16"));
    sandbox
        .write("job.yaml", cluster("a3-job").replace("${NAME}", "train").replace("${POOL}", "a3"));
    let hardware = include_str!("../docs/reference/hardware.md");
    sandbox.write("fleet.yaml", &blocks(hardware, "yaml")[0]);
    sandbox
}

#[test]
fn every_command_runs_or_if_it_needs_a_cluster_is_understood() {
    let scripts = pages().iter().flat_map(|(_, text)| blocks(text, "sh")).collect::<String>();
    let commands =
        scripts.lines().filter_map(|line| line.split(['#', '|']).next()?.split_once("chipless "));
    let mut count = 0;
    for (_, command) in commands {
        let needs_more = command.split(' ').any(|word| NEEDS_MORE.contains(&word));
        let ran = sandbox().chipless(&match command.split(" -- ").next().unwrap() {
            own if needs_more => format!("{own} --help"),
            own if own.starts_with("fuzz") => format!("{own} --cases 20"),
            own => own.into(),
        });
        ran.exits(command.contains("--all").into());
        count += 1;
    }
    assert!(count > 20);
}

#[test]
fn every_example_plays_and_prints_what_its_page_shows() {
    let mut count = 0;
    for (page, text) in pages() {
        if page == Path::new(TUTORIAL) {
            continue;
        }
        for example in blocks(&text, "yaml") {
            let (sandbox, shown) = (sandbox(), blocks(&text, "text"));
            let header = if example.starts_with("apiVersion") { "" } else { HEADER };
            sandbox.write("scenario.yaml", format!("{header}{example}"));
            let verb = if example.contains("kind: Fleet") { "nodes" } else { "run" };
            let output =
                sandbox.chipless(&format!("{verb} scenario.yaml")).exits(shown.len() as i32);
            assert!(shown.iter().all(|it| output.contains(it)), "{}:\n{output}", page.display());
            count += 1;
        }
    }
    assert!(count > 5);
}

/// A command of a `console` block, with the result that the page shows for it.
struct ShownCommand {
    command: String,
    output: String,
    status: i32,
}

/// Reads a `console` block. A command's status is 0, unless an `echo $?` follows it.
fn shown_commands(block: &str) -> Vec<ShownCommand> {
    let mut commands: Vec<ShownCommand> = Vec::new();
    let mut lines = block.lines();
    while let Some(line) = lines.next() {
        if line == "$ echo $?" {
            commands.last_mut().unwrap().status = lines.next().unwrap().parse().unwrap();
        } else if let Some(command) = line.strip_prefix("$ ") {
            let command = command.to_owned();
            commands.push(ShownCommand { command, output: String::new(), status: 0 });
        } else {
            let output = &mut commands.last_mut().unwrap().output;
            output.push_str(line);
            output.push('\n');
        }
    }
    commands
}

/// Runs a command as the reader would: in a shell, with `chipless` on the `PATH`.
fn run_in_shell(sandbox: &Sandbox, command: &str) -> Ran {
    let folder = Path::new(env!("CARGO_BIN_EXE_chipless")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).current_dir(sandbox.path("."));
    shell.env("PATH", path).env("XDG_STATE_HOME", sandbox.path("state")).env_remove("CHIPLESS_LOG");
    run(&mut shell)
}

#[test]
fn the_tutorial_works_from_top_to_bottom() {
    let text = fs::read_to_string(TUTORIAL).unwrap();
    let sandbox = Sandbox::empty();
    let mut count = 0;
    let mut mismatches = Vec::new();
    for block in text.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        match language {
            "yaml" => {
                let first_line = body.lines().next().unwrap();
                let name = first_line.strip_prefix("# ").expect("a file starts with `# NAME`");
                sandbox.write(name, body);
            }
            "console" => {
                for shown in shown_commands(body) {
                    let output = run_in_shell(&sandbox, &shown.command).exits(shown.status);
                    if !matches_shown(&output, &shown.output) {
                        mismatches.push(format!("$ {}\n{output}", shown.command));
                    }
                    count += 1;
                }
            }
            _ => panic!("the tutorial has a `{language}` block, which nothing tests"),
        }
    }
    assert!(mismatches.is_empty(), "the tutorial should show:\n{}", mismatches.join("\n"));
    assert!(count > 5);
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (page, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part = || {
                let text = fs::read_to_string(&file).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(file.exists() && (part.is_empty() || has_part()), "{}: {link}", page.display());
        }
    }
}

/// In what the tutorial shows, a line `...` stands for any lines.
fn matches_shown(output: &str, shown: &str) -> bool {
    let mut rest = output;
    for part in shown.split("...\n") {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}
