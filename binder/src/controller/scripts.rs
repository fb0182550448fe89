//! The scripts and programs that a command names. They are inputs, declared or not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::paths::is_inside;
use crate::shell::syntax;
use crate::work::TaskSpec;

const SHELLS: &[&str] = &["sh", "bash", "dash", "ksh", "zsh", ".", "source"];
/// Programs whose first operand, or else whose standard input, is a script.
const INTERPRETERS: &[&str] = &[
    "python", "pypy", "perl", "ruby", "Rscript", "R", "julia", "node", "lua", "php", "octave",
    "tclsh", "gnuplot", "csh", "tcsh", "fish",
];
/// Programs that take a script after `-f`.
const TAKE_A_FILE: &[&str] = &["awk", "gawk", "mawk", "sed", "jq", "make", "R"];
/// Programs that run one of their arguments.
const WRAPPERS: &[&str] = &[
    "env", "time", "nice", "nohup", "exec", "command", "timeout", "xargs", "srun", "mpirun",
    "mpiexec",
];
const EXTENSIONS: &[&str] = &[
    "sh", "bash", "py", "pl", "rb", "R", "r", "Rmd", "jl", "m", "js", "lua", "awk", "sed", "jq",
    "tcl", "jar",
];
/// An upgrade of the operating system is no reason to run every task again.
const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc"];
/// How far shell scripts are followed into those that they call, and the largest that is read.
const DEEPEST: usize = 8;
const LARGEST: u64 = 1 << 20;

/// The scripts and programs of `command` that exist now, and that `task` does not declare.
pub(super) fn named_by(task: &TaskSpec, command: &[String], root: &Path) -> Vec<String> {
    let (variables, folders) = (task.env.clone(), vec![PathBuf::new()]);
    let (found, written) = Default::default();
    let mut finder = Finder { root, variables, folders, found, written };
    finder.command(command, None, 0);
    let own = || task.outputs.iter().chain(&task.checkpoint);
    let is_declared = |path: &String| {
        own().chain(&task.inputs).chain(&task.streams).any(|declared| declared == path)
            || own().any(|folder| folder != "." && is_inside(path, folder))
    };
    finder.found.difference(&finder.written).filter(|path| !is_declared(path)).cloned().collect()
}

struct Finder<'a> {
    root: &'a Path,
    variables: BTreeMap<String, String>,
    /// The workflow's folder, and those that the command has changed to.
    folders: Vec<PathBuf>,
    found: BTreeSet<String>,
    /// What the command makes itself.
    written: BTreeSet<String>,
}

impl Finder<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        let here = || Some(self.root.join(self.folders.last()?).to_str()?.to_owned());
        let inherited = || if name == "PWD" { here() } else { std::env::var(name).ok() };
        self.variables.get(name).cloned().or_else(inherited)
    }

    /// A word with its variables filled in, and without its quotes.
    fn expand(&self, word: &str) -> Vec<String> {
        let word = word.strip_prefix("~/").map_or(word.to_owned(), |rest| format!("$HOME/{rest}"));
        let mut parts = word.split('$');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let plain = || part.split_at(part.find(|c| !is_plain(c)).unwrap_or(part.len()));
            let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
            let (name, rest) = braced.unwrap_or_else(plain);
            text += &self.variable(name).map_or_else(|| format!("${part}"), |value| value + rest);
            // Variables that are doubled again and again name no file.
            if text.len() > LARGEST as usize {
                return Vec::new();
            }
        }
        shlex::split(&text).unwrap_or_default()
    }

    fn script(&mut self, text: &str, depth: usize) {
        let parsed = syntax::parse(text).filter(|_| depth < DEEPEST);
        for command in parsed.into_iter().flat_map(|script| script.commands) {
            let expand = |words: &[&str]| words.iter().flat_map(|word| self.expand(word)).collect();
            let [words, stdin, written]: [Vec<String>; 3] =
                [&command.words, command.stdin.as_slice(), &command.written].map(expand);
            written.iter().for_each(|word| self.written.extend(self.locate(word)));
            self.command(&words, stdin.first(), depth + 1);
        }
    }

    fn command(&mut self, mut words: &[String], stdin: Option<&String>, depth: usize) {
        while let Some((name, value)) = words.first().and_then(|word| word.split_once('=')) {
            self.variables.insert(name.to_owned(), value.to_owned());
            words = &words[1..];
        }
        match words {
            [cd, folder] if cd == "cd" => {
                return self.folders.push(self.folders[self.folders.len() - 1].join(folder));
            }
            [export, rest @ ..] if export == "export" && depth < DEEPEST => {
                return self.command(rest, None, depth + 1);
            }
            _ => {}
        }
        let (mut runs_next, mut interpreter, mut takes_a_file, mut previous) =
            (true, None, false, "");
        for word in words {
            let name = word.rsplit('/').next().unwrap_or(word);
            let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            let name = if unversioned.is_empty() { name } else { unversioned };
            let is_shell = interpreter.is_some_and(|name| SHELLS.contains(&name));
            match previous {
                "-o" if interpreter.is_none() => self.written.extend(self.locate(word)),
                "-o" => {}
                "-f" if takes_a_file => self.add(word, false, depth),
                "-m" if interpreter.is_some() => {
                    let module = word.replace('.', "/");
                    self.add(&format!("{module}.py"), false, depth);
                    self.add(&format!("{module}/__main__.py"), false, depth);
                    interpreter = None;
                }
                flag if is_shell && flag.starts_with('-') && flag.ends_with('c') => {
                    self.script(word, depth);
                    interpreter = None;
                }
                _ if interpreter.is_some() && !word.starts_with('-') => {
                    self.add(word, is_shell, depth);
                    interpreter = None;
                }
                _ => self.operand(word, runs_next, previous.is_empty(), depth),
            }
            runs_next &= !previous.is_empty() || WRAPPERS.contains(&name);
            takes_a_file |= TAKE_A_FILE.contains(&name);
            if SHELLS.contains(&name) && (name.ends_with("sh") || previous.is_empty())
                || INTERPRETERS.contains(&name)
            {
                interpreter = Some(name);
            }
            previous = word;
        }
        if let Some((file, name)) = stdin.zip(interpreter) {
            self.add(file, SHELLS.contains(&name), depth);
        }
    }

    /// Adds a word if it names a program. One that `may_run` is also looked for on the path.
    fn operand(&mut self, word: &str, may_run: bool, is_first: bool, depth: usize) {
        let word = word.rsplit('=').next().unwrap_or(word);
        let is_bare = !word.contains('/');
        if may_run && is_bare && !word.starts_with('-') {
            let path = self.variable("PATH").unwrap_or_default();
            let mut files = path.split(':').map(|folder| Path::new(folder).join(word));
            let file = files.find(|file| self.root.join(file).is_file());
            // An installed tool is part of the environment; a script on the path is the user's.
            let is_users = |file: &&str| {
                self.locate(file).is_some_and(|path| {
                    !path.starts_with('/') || self.head(&path).starts_with(b"#!")
                })
            };
            if let Some(file) = file.as_ref().and_then(|file| file.to_str()).filter(is_users) {
                self.add(file, false, DEEPEST);
            }
        }
        let Some(path) = self.locate(word).filter(|_| !(is_first && is_bare)) else { return };
        let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
        let is_program = |head: Vec<u8>| head.starts_with(b"#!") || head.starts_with(b"\x7fELF");
        if is_first
            || extension.is_some_and(|e| EXTENSIONS.contains(&e))
            || is_program(self.head(&path))
        {
            self.add(word, false, depth);
        }
    }

    /// Adds a file, and what it calls if it is a shell script.
    fn add(&mut self, word: &str, is_for_a_shell: bool, depth: usize) {
        let Some(path) = self.locate(word).filter(|path| self.found.insert(path.clone())) else {
            return;
        };
        let (file, head) = (self.root.join(&path), self.head(&path));
        let head = String::from_utf8_lossy(&head);
        let line = head.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
        let is_shell = is_for_a_shell || line.split(['/', ' ']).any(|name| SHELLS.contains(&name));
        if is_shell && depth < DEEPEST && file.metadata().is_ok_and(|found| found.len() <= LARGEST)
        {
            self.script(&fs::read_to_string(file).unwrap_or_default(), depth);
        }
    }

    /// The file that a word names, from the workflow's folder if it is below that.
    fn locate(&self, word: &str) -> Option<String> {
        let mut files = self.folders.iter().rev().map(|folder| self.root.join(folder).join(word));
        let file: PathBuf = files.find(|file| file.is_file())?.components().collect();
        let path = file.strip_prefix(self.root).unwrap_or(&file);
        let is_systems = SYSTEM.iter().any(|folder| path.starts_with(folder));
        path.to_str().filter(|_| !is_systems).map(str::to_owned)
    }

    fn head(&self, path: &str) -> Vec<u8> {
        let mut head = Vec::new();
        // A file that cannot be read is no script.
        let _ =
            File::open(self.root.join(path)).and_then(|file| file.take(80).read_to_end(&mut head));
        head
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_wherever_the_command_runs_it_and_data_is_not() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("bin")).unwrap();
        let files = [("s", "#!/bin/cat"), ("bin/t", "#!/bin/cat"), ("outer", "#!/bin/sh\n./s")];
        for (name, text) in files.into_iter().chain(["bare", "p.py", "data"].map(|name| (name, "")))
        {
            fs::write(root.path().join(name), text).unwrap();
        }
        let task =
            TaskSpec { env: [("PATH".into(), "/usr/bin".into())].into(), ..TaskSpec::default() };
        for (script, expected) in [
            ("X=1 ./s>data", "s"),
            ("cat data | time ./s", "s"),
            ("$PWD/s; /bin/sh -c true", "s"),
            ("/usr/bin/env python3.11 -u bare data", "bare"),
            ("python3 -m p data", "p.py"),
            ("python3 -c 'print(1)' data; sed -i 1d data; cp data .", ""),
            ("srun -n 2 tool --script=p.py data", "p.py"),
            ("awk -f bare data", "bare"),
            ("R --no-save < bare", "bare"),
            ("bash -ec 'x=$(./s) && . bare'", "bare s"),
            ("cd bin && ./t", "bin/t"),
            ("export PATH=bin; t", "bin/t"),
            ("S=bare; sh \"${S}\"", "bare"),
            ("./outer", "outer s"),
            ("cc x.c -o s && ./s; echo > p.py; python3 p.py", ""),
        ] {
            let command = ["sh", "-c", script].map(String::from);
            assert_eq!(named_by(&task, &command, root.path()).join(" "), expected, "{script}");
        }
    }
}
