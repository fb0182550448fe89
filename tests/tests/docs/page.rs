//! The commands on a page of Markdown.

use ecost_tests::root;

pub(crate) struct Page {
    /// Its path in the checkout.
    pub name: String,
    pub text: String,
}

/// A command of a `console` block, and the lines shown below it.
pub(crate) struct Step {
    /// Without one, the lines are the output of what ran before.
    pub command: Option<String>,
    pub output: Vec<String>,
}

/// The paths in the checkout of all files below `folder`.
fn files_below(folder: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(root().join(folder)).unwrap() {
        let name = format!("{folder}/{}", entry.unwrap().file_name().display());
        if root().join(&name).is_dir() {
            names.extend(files_below(&name));
        } else {
            names.push(name);
        }
    }
    names
}

pub(crate) fn pages() -> Vec<Page> {
    let others = ["README.md", "CONTRIBUTING.md", "fuzz/README.md"].map(String::from);
    let names = files_below("docs").into_iter().chain(others);
    let read = |name| Page { text: std::fs::read_to_string(root().join(&name)).unwrap(), name };
    names.filter(|name| name.ends_with(".md")).map(read).collect()
}

impl Page {
    /// The bodies of the blocks fenced as `language`.
    fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
    }

    pub(crate) fn script(&self) -> String {
        self.blocks("sh").collect()
    }

    pub(crate) fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for block in self.blocks("console") {
            steps.push(Step { command: None, output: Vec::new() });
            for line in block.lines().filter(|line| !line.is_empty()) {
                let last: &mut Step = steps.last_mut().unwrap();
                let goes_on = |text: &&mut String| shlex::split(text).is_none();
                match (last.command.as_mut().filter(goes_on), line.strip_prefix("$ ")) {
                    (Some(command), _) => *command += &format!("\n{line}"),
                    (None, Some(command)) => {
                        steps.push(Step { command: Some(command.into()), output: Vec::new() })
                    }
                    (None, None) => last.output.push(line.into()),
                }
            }
        }
        steps
    }

    /// The code in its running text and tables.
    pub(crate) fn spans(&self) -> impl Iterator<Item = String> {
        let spans = self.text.split("```").step_by(2).flat_map(|t| t.split('`').skip(1).step_by(2));
        spans.map(|span| span.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}
