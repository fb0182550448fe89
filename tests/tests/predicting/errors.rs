//! Bad input gets its cause and a remedy.

use crate::{built, with_model, words};

#[test]
fn too_few_sizes_are_refused_and_their_profile_is_kept() {
    let scratch = built("examples/kernels/matmul.c");
    let said = scratch.fails(&words("estimate -L n 10,20 --no-timing --at n=99 -- ./matmul {n}"));
    assert!(said.contains("too few sizes: only 2 sizes of `n`"), "{said}");
    let said = scratch.fails(&words("fit matmul.profile.json"));
    assert!(said.contains("matmul.profile.json: too few sizes"), "{said}");
    assert!(!scratch.path("matmul.model.json").exists());
}

#[test]
fn an_unfinished_profile_goes_beside_an_earlier_one() {
    let scratch = built("tests/programs/predicting/fragile.c");
    scratch.write("fragile.profile.json", "earlier");
    for (line, kept) in [("profile", 2), ("estimate --at n=9000", 3)] {
        let said =
            scratch.fails(&words(&format!("{line} -L n 10,2000 --runs 1 -- ./fragile {{n}}")));
        assert!(said.contains(&format!("in fragile.profile.{kept}.json")), "{said}");
    }
    assert_eq!(scratch.read("fragile.profile.json"), "earlier");
}

#[test]
fn a_damaged_or_newer_model_is_named() {
    let scratch = with_model();
    let model = scratch.read("m.json");
    scratch.write("cut.json", &model[..model.len() / 2]);
    scratch.write("newer.json", model.replacen("\"version\": 1", "\"version\": 99", 1));
    scratch.write("other.json", "{}");
    for (file, cause) in [
        ("cut.json", "truncated"),
        ("newer.json", "version 99 is newer"),
        ("other.json", "not an ecost-model file"),
        ("absent.json", "No such file"),
    ] {
        let said = scratch.fails(&["predict", file, "--at", "n=100"]);
        assert!(said.contains(file) && said.contains(cause) && said.contains("remedy"), "{said}");
    }
}

#[test]
fn mistakes_on_the_command_line_are_explained() {
    let scratch = with_model();
    scratch.write("node.toml", "name = 'x'\nclock_gz = 3\n");
    for (line, expected) in [
        ("predict m.json", "`n` has no value"),
        ("predict m.json --at N=5", "did you mean `n`?"),
        ("predict m.json --at n=-5", "cannot be -5"),
        ("predict m.json --at n=1e300 --machine epyc-7763", "too large"),
        ("predict m.json --at n=5 --machine epyc7763", "did you mean `epyc-7763`?"),
        ("predict m.json --at n=5 --machine node.toml", "node.toml:2: unknown key `clock_gz`"),
        ("predict m.json --at n=5 --cache L1=big", "L1=32K:8"),
        ("fit m.json -o m.json", "would replace the input"),
        ("estimate -L n 1,2,3 --at m=9 -- true {n}", "unknown parameter `m`"),
        ("estimate -L n 1,2,3 --at n=9 -- true", "{n}"),
        ("estimate --at n=900 -- ./absent {n}", "./absent"),
        ("estimate -- true", "--at n="),
    ] {
        let said = scratch.fails(&words(line));
        assert!(said.contains(expected), "{line}: {said}");
    }
}

#[test]
fn a_forgotten_placeholder_is_named_and_an_ignored_failure_is_warned_of() {
    let scratch = ecost_tests::Scratch::default();
    scratch.write("job.sh", "seq ${PPID} {n} >/dev/null; sleep {steps}");
    let line = "--template job.sh --at n=50 --no-trace --json -- sh job.sh";
    let said = scratch.fails(&words(&format!("estimate {line}")));
    assert!(said.contains("still holds {steps}"), "{said}");
    let predicted = crate::prediction(&scratch, &format!("estimate --ignore-failure {line}"));
    assert!(predicted["warnings"].to_string().contains("exited with status 1 and said"));
    assert!(scratch.fails(&words("estimate -- cat read.fq")).contains("`read.fq` does not exist"));
}

#[test]
fn the_model_of_another_script_is_not_overwritten() {
    let scratch = ecost_tests::Scratch::default();
    for script in ["a.sh", "b.sh", "b.sh"] {
        scratch.write(script, "");
        scratch.ok(&words(&format!("estimate --at n=50 --no-trace -- sh {script} {{n}}")));
    }
    assert!(
        scratch.read("sh.model.json").contains("b.sh")
            && scratch.read("sh.model.2.json").contains("a.sh")
    );
    assert!(!scratch.path("sh.model.3.json").exists());
}
