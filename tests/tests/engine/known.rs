//! Distances, flops and classes that follow from the source.

use ecost_profile::{Bin, Class};
use ecost_tests::skip;

use crate::{Traced, assert_near, built};

#[test]
fn distances_and_flops_are_exact() {
    let traced = Traced::new(&built("exact", &["-g"]), &["./exact", "1000"]);
    let cycle = traced.accesses("cycle")[0];
    assert_eq!((cycle.count, cycle.cold, &cycle.bins[..]), (3000, 1000, &[Bin(999.0, 2000)][..]));
    let site = &traced.0.sites[traced.0.references[cycle.reference as usize].site as usize];
    assert!(site.file.as_ref().is_some_and(|file| file.ends_with("exact.c")));
    assert_eq!(site.line, Some(16));

    let both_ways = traced.accesses("there_and_back")[0];
    assert!(traced.0.references[both_ways.reference as usize].store);
    assert_eq!((both_ways.count, both_ways.cold), (2000, 1000));
    // Up to distance 7, the reuse comes within sixteen accesses.
    assert_eq!(both_ways.bins[0], Bin(0.0, 8));
    assert!((8..16).all(|distance| both_ways.bins[distance - 7] == Bin(distance as f64, 1)));
    assert_eq!(both_ways.bins.iter().map(|bin| bin.0 * bin.1 as f64).sum::<f64>(), 499_472.0);

    let straddle = traced.accesses("straddle")[0];
    assert_eq!((straddle.cold, &straddle.bins[..]), (500, &[Bin(999.0, 500)][..]));

    assert!(traced.accesses("crowded").iter().any(|a| (a.cold, a.stride) == (1000, 64)));

    let flops = traced.trace().flops;
    assert_eq!((flops.single, flops.double, flops.x87), (5000, 3000, 1000));
    assert_eq!(traced.total("arithmetic", |block| block.instructions), 11_001);
}

#[test]
fn a_loop_with_fixed_strides_has_the_distances_of_its_accesses() {
    let traced = Traced::new(&built("exact", &[]), &["./exact", "5000"]);
    let down = traced.accesses("downwards")[0];
    assert_eq!((down.count, down.cold, down.stride), (160_000, 5000, -4));
    assert_eq!(down.bins, [Bin(0.0, 150_000), Bin(4999.0, 5000)]);
    let across = traced.accesses("by_register")[0];
    assert_eq!((across.cold, across.class, across.stride), (5000, Class::Strided, 192));
    assert_eq!(across.bins, [Bin(4999.0, 5000)]);
}

#[test]
fn accesses_that_need_no_entry_are_counted_and_hide_no_line() {
    let traced = Traced::new(&built("exact", &[]), &["./exact", "10"]);
    let all = traced.accesses("stacked");
    let (count, cold) = all.iter().fold((0, 0), |sum, a| (sum.0 + a.count, sum.1 + a.cold));
    assert_eq!((all.len(), count, cold), (23, 23, 4));
}

#[test]
fn a_rep_instruction_counts_once_and_touches_each_line_once() {
    let traced = Traced::new(&built("exact", &[]), &["./exact", "5000"]);
    assert!(traced.accesses("copy")[..2].iter().all(|a| (a.count, a.cold) == (5000, 5000)));
    assert_eq!(traced.total("copy", |block| block.instructions), 3);
    assert_eq!(traced.accesses("search")[0].count, 3);
}

fn assert_vectors(flags: &[&str]) {
    let traced = Traced::new(&built("vectors", flags), &["./vectors"]);
    assert_eq!(traced.total("fused", |block| block.flops), 6000);
    for (function, expected) in [("gather", 3000), ("masked", 1000)] {
        let busiest = traced.accesses(function)[0];
        assert_eq!((busiest.count, busiest.cold), (expected, expected), "{function}");
    }
    assert!((4000..6000).contains(&traced.trace().footprint_lines));
}

#[test]
fn avx2_gathers_and_masks_count_their_active_lanes() {
    if !is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("fma") {
        return skip("this processor has no AVX2");
    }
    assert_vectors(&["-mavx2", "-mfma"]);
}

#[test]
fn avx512_gathers_and_masks_count_their_active_lanes() {
    if !is_x86_feature_detected!("avx512f") {
        return skip("this processor has no AVX-512");
    }
    assert_vectors(&["-mavx512f"]);
}

#[test]
fn classes_are_found_with_and_without_optimisation() {
    for level in ["-O2", "-O0"] {
        let traced =
            Traced::new(&built("classes", &[level, "-fno-tree-vectorize"]), &["./classes"]);
        let worst = |function| {
            let worst = traced.accesses(function).into_iter().max_by_key(|a| (a.class, a.stride));
            worst.map(|accesses| (accesses.class, accesses.stride)).unwrap()
        };
        assert_eq!(worst("sequential"), (Class::Sequential, 8), "{level}");
        assert_eq!(worst("strided"), (Class::Strided, 256), "{level}");
        assert_eq!(worst("indexed"), (Class::Irregular, 0), "{level}");
        for function in ["list", "tree"] {
            assert_eq!(worst(function), (Class::Dependent, 0), "{function} {level}");
            assert!(traced.accesses(function).iter().all(|a| a.class != Class::Irregular));
        }
    }
}

#[test]
fn only_random_branches_are_mispredicted() {
    let traced = Traced::new(&built("classes", &[]), &["./classes"]);
    assert!(traced.total("alternating", |block| block.mispredicted) < 100);
    let wrong = traced.total("random_branch", |block| block.mispredicted);
    assert_near(wrong as f64, 8192.0, 0.1, "mispredictions");
}

#[test]
fn faults_signals_and_generated_code_see_no_instrumentation() {
    let traced = Traced::new(&built("transparent", &[]), &["./transparent"]);
    assert!(traced.0.modules.iter().any(|module| module.name == "[generated]"));
}
