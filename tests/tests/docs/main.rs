//! Runs the commands of the README and of every page below `docs/`, and checks their links.
//!
//! A page's `sh` blocks run as one script, and then each `$ command` of its `console` blocks. The
//! lines below a command, or in a block without commands, must be in what was printed.

mod checkout;
mod page;
mod reader;

use ecost_tests::{Scratch, Testbed, root, skip, succeed};

use page::{Page, pages};
use reader::Reader;

/// Tries every page, so that all that fail are reported.
fn each_page(check: impl Fn(&Page) + Sync) {
    let fails = |page: &Page| {
        let thread = std::thread::Builder::new().name(page.name.clone());
        std::thread::scope(|s| thread.spawn_scoped(s, || check(page)).unwrap().join().is_err())
    };
    let failed: Vec<String> = pages().into_iter().filter(fails).map(|page| page.name).collect();
    assert_eq!(failed, Vec::<String>::new());
}

#[test]
fn every_block_runs() {
    let testbed = Testbed::start();
    assert!(pages().iter().any(|page| page.name == "README.md" && !page.script().is_empty()));
    each_page(|page| {
        let mut reader = Reader::new(testbed.as_ref());
        let mut printed = reader.run(&page.script());
        for step in page.steps() {
            let outcome = match &step.command {
                Some(command) => reader.follow(command),
                None => Ok(printed.clone()),
            };
            match outcome {
                Ok(output) => printed = output,
                Err(why) => {
                    skip(&format!("`{}` {why}", step.command.unwrap_or_default()));
                    continue;
                }
            }
            let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
            for line in &step.output {
                let found = printed.lines().any(|printed| words(printed) == words(line));
                assert!(found, "{}: `{line}` is not in\n{printed}", page.name);
            }
        }
    });
}

#[test]
fn commands_in_running_text_name_real_targets_scripts_and_flags() {
    let scratch = Scratch::default();
    each_page(|page| {
        for span in page.spans() {
            let Some(arguments) = span.strip_prefix("ecost ") else {
                checkout::check(&span);
                continue;
            };
            let words: Vec<&str> = arguments.split(' ').take_while(|word| *word != "--").collect();
            let depth = if words[0] == "resources" { words.len().min(2) } else { 1 };
            let help = succeed(scratch.command(&["help"]).args(&words[..depth]));
            for flag in words.iter().filter(|word| word.starts_with('-')) {
                assert!(help.contains(flag), "{}: `{span}` has no flag {flag}", page.name);
            }
        }
    });
}

#[test]
fn every_link_leads_to_a_file_and_the_index_lists_every_page() {
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    let index = std::fs::read_to_string(root().join("docs/README.md")).unwrap();
    assert!(readme.contains("](docs/README.md"), "the README does not link to the index");
    each_page(|Page { name, text }| {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(root().join(name).with_file_name("").join(link).exists(), "{name}: {link}");
        }
        if let Some(page) = name.strip_prefix("docs/").filter(|page| *page != "README.md") {
            assert!(index.contains(&format!("]({page})")), "docs/README.md lacks {name}");
        }
    });
}

#[test]
fn every_path_on_the_architecture_page_exists() {
    let page = pages().into_iter().find(|page| page.name == "docs/architecture.md").unwrap();
    let paths: Vec<String> = page.spans().filter(|s| s.contains('/') && !s.contains(' ')).collect();
    let missing: Vec<_> =
        paths.iter().filter(|p| !p.starts_with('/') && !root().join(p).exists()).collect();
    assert!(paths.len() > 20 && missing.is_empty(), "{missing:?}");
}
