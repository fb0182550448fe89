//! Runs the `sh` blocks of the README and of every page in `docs/`, and checks their links.

use std::path::{Path, PathBuf};

use ecost_tests::{Scratch, binary, root, succeed};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .chain([root().join("README.md")])
        .filter(|path| path.extension() == Some("md".as_ref()));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The bodies of the blocks fenced as `language`.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn run(page: &Path, script: &str) {
    let scratch = Scratch::default();
    succeed(scratch.program("cp").arg("-r").arg(root().join("examples")).arg("."));
    let inherited = std::env::var_os("PATH").unwrap();
    let folders = [binary().parent().unwrap().to_owned()]
        .into_iter()
        .chain(std::env::split_paths(&inherited));
    let mut shell = scratch.program("bash");
    shell.env("PATH", std::env::join_paths(folders).unwrap()).env("HOME", scratch.path(""));
    succeed(shell.args(["-euxo", "pipefail", "-c", script]).arg(page));
}

#[test]
fn every_shell_block_runs() {
    let scripts =
        pages().into_iter().map(|(path, text)| (path, blocks(&text, "sh").collect::<String>()));
    let scripts: Vec<_> = scripts.filter(|(_, script)| !script.is_empty()).collect();
    assert!(scripts.iter().any(|(path, _)| path.ends_with("README.md")));
    // A thread for each page lets every failing page be reported.
    let failed = scripts.iter().filter(|(path, script)| {
        std::thread::scope(|scope| scope.spawn(|| run(path, script)).join().is_err())
    });
    assert_eq!(failed.map(|(path, _)| path).collect::<Vec<_>>(), Vec::<&PathBuf>::new());
}

#[test]
fn every_link_leads_to_a_file_and_the_readme_lists_every_page() {
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    for (path, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(path.with_file_name("").join(link).exists(), "{}: {link}", path.display());
        }
        let name = path.strip_prefix(root()).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(name), "the README does not list {name}");
    }
}
