//! The ways in which real programs are built, started and ended.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use ecost_tests::{Scratch, have, missing, root, succeed};

use crate::{Traced, assert_near, built};

fn flops(scratch: &Scratch, command: &[&str]) -> u64 {
    Traced::new(scratch, command).trace().flops.double
}

#[test]
fn static_fixed_and_stripped_programs_are_profiled() {
    for flags in [&["-static"][..], &["-static-pie"], &["-no-pie"], &["-Wl,--build-id=none"]] {
        let traced = Traced::new(&built("endings", flags), &["./endings"]);
        assert_eq!(traced.total("work", |block| block.flops), 1000, "{flags:?}");
    }
    assert_eq!(flops(&built("endings", &["-s"]), &["./endings"]), 1000);
}

#[test]
fn children_and_libraries_are_added_up() {
    let scratch = built("endings", &["-shared", "-fPIC"]);
    fs::rename(scratch.path("endings"), scratch.path("plugin.so")).unwrap();
    scratch.compile("gcc", "tests/programs/engine/endings.c", &["-DWITH_DLOPEN", "-ldl"]);
    let cases =
        [("_exit", 1000), ("exec", 2020), ("fork", 1300), ("spawn", 2000), ("dlopen", 1500)];
    for (what, expected) in cases {
        assert_eq!(flops(&scratch, &["./endings", what]), expected, "{what}");
    }
}

#[test]
fn scripts_and_pipelines_are_followed_through_an_empty_environment() {
    let scratch = built("endings", &[]);
    scratch.write("wrapper", "#!/usr/bin/env sh\n./endings | env -i ./endings && exec ./bare\n");
    scratch.write("bare", "./endings\n");
    for script in ["wrapper", "bare"] {
        fs::set_permissions(scratch.path(script), Permissions::from_mode(0o755)).unwrap();
    }
    assert_eq!(flops(&scratch, &["./wrapper"]), 3000);
}

#[test]
fn a_crash_keeps_its_work_and_a_killed_child_is_reported() {
    let scratch = built("endings", &[]);
    let crashed = Traced::new(&scratch, &["sh", "-c", "./endings crash; true"]);
    assert_eq!(crashed.trace().flops.double, 1000);
    let killed = Traced::with(&scratch, &[], &[], &["./endings", "kill-child"]);
    assert!(killed.0.runs[0].warnings[0].contains("incomplete: `endings` was killed"));
}

#[test]
fn awkward_folders_and_an_address_limit_do_no_harm() {
    let scratch = built("endings", &[]);
    let awkward = scratch.path("it's a; \"folder\"");
    fs::create_dir(&awkward).unwrap();
    let env = ["ECOST_CACHE_DIR", "TMPDIR"].map(|name| (name, awkward.to_str().unwrap()));
    assert_eq!(
        Traced::with(&scratch, &[], &env, &["./endings", "spawn"]).trace().flops.double,
        2000
    );

    let limited = "ulimit -v 1500000 && exec \"$0\" profile --no-timing -o p.json -- ./endings";
    succeed(scratch.program("sh").args(["-c", limited]).arg(ecost_tests::binary()));
    assert_eq!(
        Traced(serde_json::from_str(&scratch.read("p.json")).unwrap()).trace().flops.double,
        1000
    );
}

#[test]
fn the_output_of_a_program_is_unchanged() {
    let scratch = Scratch::default();
    let script = "seq 20000 | sort -r | gzip -n > \"$0\"";
    succeed(scratch.program("sh").args(["-c", script, "native"]));
    let traced =
        Traced::with(&scratch, &["--exact", "--in-place"], &[], &["sh", "-c", script, "traced"]);
    assert_eq!(traced.0.runs[0].warnings, [""; 0]);
    assert!(traced.0.modules.iter().any(|module| module.name == "gzip"));
    assert!(fs::read(scratch.path("native")).unwrap() == fs::read(scratch.path("traced")).unwrap());
}

/// Checks that a kernel's flops grow by `factor` from one size to another, and that it is named.
fn assert_kernel(compiler: &str, source: &str, sizes: [&[&str]; 2], factor: f64, function: &str) {
    if !have(compiler) {
        return;
    }
    let scratch = Scratch::default();
    scratch.compile(compiler, &format!("examples/kernels/{source}"), &["-O"]);
    let program = format!("./{}", source.split('.').next().unwrap());
    let [small, large] = sizes.map(|size| Traced::new(&scratch, &[&[&program[..]], size].concat()));
    let growth = large.trace().flops.total() as f64 / small.trace().flops.total() as f64;
    assert_near(growth, factor, 0.02, source);
    let mut functions = large.0.sites.iter().filter_map(|site| site.function.as_deref());
    assert!(functions.any(|name| name.starts_with(function)), "no {function} in {source}");
}

#[test]
fn fortran_is_profiled() {
    assert_kernel("gfortran", "nbody.f90", [&["200"], &["400"]], 4.0, "MAIN__");
}

#[test]
fn cpp_is_profiled_and_demangled() {
    assert_kernel("g++", "fft.cpp", [&["16384"], &["32768"]], 2.0 * 15.0 / 14.0, "operator new(");
}

#[test]
fn rust_is_profiled_and_demangled() {
    assert_kernel("rustc", "kmeans.rs", [&["2000", "8"], &["4000", "8"]], 2.0, "kmeans::main");
}

#[test]
fn go_is_profiled() {
    if !have("go") {
        return;
    }
    let (scratch, source) = (Scratch::default(), root().join("tests/programs/engine/sum.go"));
    let mut go = scratch.program("go");
    succeed(go.args(["build", "-o", "sum"]).arg(source).env("GOCACHE", scratch.path("cache")));
    let traced = Traced::new(&scratch, &["./sum"]);
    assert_near(traced.total("main.main.func1", |block| block.flops) as f64, 4e6, 1e-4, "flops");
}

#[test]
fn python_is_profiled_with_numpy_and_its_subprocesses() {
    let scratch = built("endings", &[]);
    let has_numpy = |python: &&str| {
        let output = scratch.program(python).args(["-c", "import numpy"]).output();
        output.is_ok_and(|output| output.status.success())
    };
    let Some(python) = ["/usr/bin/python3", "python3"].into_iter().find(has_numpy) else {
        return missing("NumPy is not installed");
    };
    let script = "import numpy, subprocess\n\
        subprocess.run(['./endings'], check=True)\n\
        assert (numpy.ones((400, 400)) @ numpy.ones((400, 400)))[1, 2] == 400";
    let traced = Traced::new(&scratch, &[python, "-c", script]);
    assert_eq!(traced.total("work", |block| block.flops), 1000);
    assert_near(traced.trace().flops.double as f64, 2.0 * 400f64.powi(3), 0.02, "flops");
}
