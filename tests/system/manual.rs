//! The docs against the binary.

use std::fs;
use std::path::Path;

use mosey_runtime::settings::{self, Settings};

use crate::support::prelude::*;

fn page(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

/// The first word of each entry under a heading of `--help`.
fn listed(help: &str, heading: &str) -> Vec<String> {
    let entries =
        help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty());
    let names = entries.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !matches!(*name, "" | "help")).map(String::from).collect()
}

#[test]
fn every_command_and_flag_is_in_the_manual() {
    let (lab, manual) = (
        Lab::bare(),
        ["commands", "observability", "results", "rows", "api", "service"]
            .map(|name| page(&format!("docs/{name}.md")))
            .concat(),
    );
    let mut commands = listed(&lab.ok(&["-h"]), "Commands:");
    for group in ["domain", "key", "schedule", "stream", "config"] {
        commands.extend(
            listed(&lab.ok(&[group, "-h"]), "Commands:").iter().map(|name| format!("{group} {name}")),
        );
    }
    assert!(commands.len() > 20, "{commands:?}");
    for command in commands {
        assert!(manual.contains(&format!("`{command}")), "{command}");
        let help = lab.ok(&command.split(' ').chain(["-h"]).collect::<Vec<_>>());
        for flag in
            help.split([' ', '\n', '|', '<', '>']).filter(|word| word.starts_with("--") && *word != "--help")
        {
            assert!(manual.contains(flag.trim_end_matches(['\'', ')', ','])), "{command} {flag}");
        }
    }
}

#[test]
fn the_settings_page_shows_the_defaults_and_its_other_lines_are_settings() {
    let (lab, page) = (Lab::bare(), page("docs/settings.md"));
    let shown = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let load = |text: &str| {
        lab.write("shown.toml", text);
        settings::load(Some(&lab.path("shown.toml")), std::iter::empty()).unwrap().settings
    };
    let describe = |settings: Settings| {
        format!(
            "{:?} {:?}",
            settings.budgets(),
            Settings { budget: Default::default(), address_budget: Default::default(), ..settings }
        )
    };
    assert_eq!(describe(load(shown)), describe(Settings::default()));
    assert!(load(&shown.replace("\n# ", "\n").replace('…', "sixteen-characters")).is_fleet());
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = page("README.md");
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(readme.contains(&format!("(docs/{name})")), "{name}");
    }
}
