//! A workflow as a Graphviz graph.

use ecost_workflow::{Edge, Workflow};

use super::one_line;

/// Text for the inside of a label, in which Graphviz expands backslashes and entities.
fn escaped(text: &str) -> String {
    one_line(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

fn attributes(edge: &Edge) -> String {
    let label = (edge.bytes.0 > 0).then(|| format!("label=\"{}\"", edge.bytes));
    let style = edge.streamed.then(|| "style=dashed".to_owned());
    let all: Vec<String> = label.into_iter().chain(style).collect();
    if all.is_empty() { String::new() } else { format!(" [{}]", all.join(", ")) }
}

/// The tasks with their stated times, and the dependencies with their data. Streams are dashed.
pub fn dot(workflow: &Workflow) -> String {
    let mut lines = vec!["digraph workflow {".to_owned(), "  node [shape=box];".to_owned()];
    for (index, task) in workflow.tasks.iter().enumerate() {
        let time = task.seconds.map(|seconds| format!("\\n{seconds}")).unwrap_or_default();
        lines.push(format!("  t{index} [label=\"{}{time}\"];", escaped(&task.id)));
        let arrow = |edge: &Edge| format!("  t{} -> t{index}{};", edge.task, attributes(edge));
        lines.extend(task.parents.iter().map(arrow));
    }
    lines.join("\n") + "\n}"
}
