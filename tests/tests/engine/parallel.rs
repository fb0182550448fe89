//! Threads and MPI ranks, whose waiting is not work.

use ecost_profile::Rank;
use ecost_tests::{Scratch, have};

use crate::{Traced, assert_near, built};

#[test]
fn a_line_that_is_new_to_one_thread_is_a_reuse_in_the_shared_cache() {
    const LINES: f64 = 65_536.0;
    let scratch = built("threads", &["-pthread"]);
    for wait in ["pause", "yield", "bare"] {
        let traced = Traced::new(&scratch, &["./threads", wait]);
        let (trace, sweep) = (traced.trace(), traced.accesses("sweep")[0]);
        assert_eq!((sweep.cold as f64, sweep.bins.len()), (2.0 * LINES, 0));
        let (cold, bins) = sweep.shared.as_ref().unwrap();
        // The shared cache is followed on one line in 64.
        let reuses = bins.iter().filter(|bin| (bin.0 / LINES - 1.0).abs() < 0.1).map(|bin| bin.1);
        assert_near(*cold as f64, LINES, 0.01, "first touches");
        assert_near(reuses.sum::<u64>() as f64, LINES, 0.1, "reuses across the array");
        assert_near(trace.footprint_lines as f64, LINES, 0.03, "footprint");
        assert_eq!(
            trace.threads.iter().map(|thread| thread.flops).collect::<Vec<_>>(),
            [1000, 3000]
        );
        let work = traced.total("sweep", |block| block.instructions) / 2 + 4 * 3000;
        assert_near(trace.threads[1].instructions as f64, work as f64, 0.03, wait);
    }
}

#[test]
fn openmp_threads_that_spin_do_only_their_work() {
    let env = [("OMP_NUM_THREADS", "2"), ("OMP_WAIT_POLICY", "active")];
    let traced = Traced::with(&built("openmp", &["-fopenmp"]), &[], &env, &["./openmp"]);
    let threads = &traced.trace().threads;
    assert_eq!(threads.iter().map(|thread| thread.flops).collect::<Vec<_>>(), [50_000, 100_000]);
    assert_near(threads[1].instructions as f64, 400_000.0, 0.03, "instructions");
}

fn assert_ring(flavour: &str, options: &[&str]) {
    let [compiler, launcher] = ["mpicc", "mpirun"].map(|tool| format!("{tool}.{flavour}"));
    if !have(&compiler) || !have(&launcher) {
        return;
    }
    let scratch = Scratch::default();
    scratch.compile(&compiler, "tests/programs/engine/ring.c", &["-O2"]);
    let traced =
        Traced::new(&scratch, &[&[&launcher[..]], options, &["-n", "2", "./ring", "100"]].concat());
    let expected = [0, 1].map(|rank| Rank {
        rank,
        messages: 7,
        message_bytes: 7 * 800,
        collectives: 3,
        collective_bytes: 800 + 8,
    });
    assert_eq!(traced.trace().ranks, expected);
    let mut threads = traced.trace().threads.clone();
    threads.sort_by_key(|thread| thread.rank);
    assert_eq!(threads.iter().map(|thread| thread.rank).collect::<Vec<_>>(), [Some(0), Some(1)]);
    assert_eq!(traced.total("work", |block| block.flops), 3000);
    assert!(threads[0].flops >= 1000 && threads[1].flops >= 2000);
    // Rank 1 waits a fifth of a second for rank 0, yet nothing that polls shows as work.
    let in_mpi = traced.trace().blocks.iter().filter(|block| {
        let module = traced.0.sites[block.site as usize].module;
        let name = &traced.0.modules[module as usize].name;
        ["libmpi", "libopen-pal", "libucp"].iter().any(|prefix| name.starts_with(prefix))
    });
    let instructions: u64 = in_mpi.map(|block| block.instructions).sum();
    assert!(instructions < 50_000, "{instructions} instructions inside MPI");
}

#[test]
fn open_mpi_ranks_are_profiled_without_the_launcher() {
    assert_ring("openmpi", &["--allow-run-as-root", "--oversubscribe"]);
}

#[test]
fn mpich_ranks_are_profiled_without_the_launcher() {
    assert_ring("mpich", &[]);
}
