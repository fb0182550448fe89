//! Queue logs, imports, exports and workflow managers, as a user meets them.

mod advice;
mod exports;
mod imports;
mod managers;
mod queues;
mod reference;
mod requests;

use ecost_tests::{Scratch, missing, root};

/// Names that must stay text.
const ODD_NAMES: [&str; 3] = ["</script><b>", "=1+1", r#"say "&amp;" \N"#];

/// A scratch folder with a copy of another tool's file.
fn sample(name: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.write(name, std::fs::read(root().join("tests/samples/interop").join(name)).unwrap());
    scratch
}

/// Whether Python has `module`. If not, the test is skipped, or fails in CI.
fn have_module(module: &str) -> bool {
    let code = format!("import importlib.util as u; exit(not u.find_spec('{module}'))");
    let status = std::process::Command::new("python3").args(["-c", &code]).status();
    let found = status.is_ok_and(|status| status.success());
    if !found {
        missing(&format!("Python's {module} is not installed"));
    }
    found
}
