//! The example at the end of each command's `--help`.

use clap::Command;

/// Each starts with its command's words.
const EXAMPLES: &[&str] = &[
    "crawl https://example.org/ --format markdown -o site",
    "crawl https://tea.example/ --depth 0 --each css:li --field name=css:h2 -o teas.csv",
    "enqueue --from urls.txt --name prices",
    "wait prices --timeout 10m",
    "status prices",
    "export prices --body markdown --status 2xx -o pages.jsonl",
    "export prices --field 'price=css:.price | number' --changed-since previous -o changes.csv",
    "cat prices https://example.org/",
    "pause prices",
    "resume prices",
    "cancel prices",
    "jobs --state running",
    "retry prices --domain example.org",
    "delete prices",
    "gc --older-than 30d --dry-run",
    "domain list",
    "domain show example.org",
    "domain set example.org --rate 0.5",
    "domain reset example.org",
    "domain pause example.org --for 12h",
    "domain resume example.org",
    "domain block example.org --reason 'its owner asked'",
    "domain unblock example.org",
    "domain purge example.org --dry-run",
    "key create search --tier pro",
    "key list",
    "key rotate search",
    "key set search --tier free",
    "key revoke search",
    "key unflag search",
    "key webhook search https://search.example/events",
    "schedule add nightly --cron '30 2 * * *' --keep 30d https://example.org/",
    "schedule list",
    "schedule run nightly",
    "schedule remove nightly",
    "stream create previews --body markdown",
    "stream list",
    "stream delete previews",
    "config check --config fleet.toml",
    "why https://example.org/about",
    "audit example.org --since 7d",
    "serve --contact you@example.com",
    "scheduler --config fleet.toml",
    "worker --config fleet.toml",
    "completions zsh",
];

/// To all the commands under `mosey`.
pub(crate) fn add_to(mosey: Command) -> Command {
    mosey.mut_subcommands(|command| with_examples(command, ""))
}

/// `parents` has the words before its name, each with a space after it.
fn with_examples(command: Command, parents: &str) -> Command {
    let words = format!("{parents}{} ", command.get_name());
    let own = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&words));
    let lines: String = own.map(|example| format!("\n  mosey {example}")).collect();
    command.after_help(format!("For example:{lines}")).mut_subcommands(|child| with_examples(child, &words))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::args::Cli;

    #[test]
    fn every_command_has_help_and_an_example_and_every_example_is_accepted() {
        let mosey = add_to(Cli::command());
        let groups = mosey.get_subcommands().filter(|command| !command.is_hide_set());
        for command in groups.flat_map(|group| group.get_subcommands().chain([group])) {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("mosey "), "{}", command.get_name());
            let bare = command.get_arguments().find(|it| it.get_help().is_none() && !it.is_hide_set());
            assert!(bare.is_none(), "{} has no help for {bare:?}", command.get_name());
        }
        for example in EXAMPLES {
            let words = shlex::split(&format!("mosey {example}")).unwrap();
            mosey.clone().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
