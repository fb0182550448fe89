//! What is particular to the files of Slurm, Snakemake and Nextflow.

use ecost_profile::Allocation;

use super::tests::{import, named, refusal, runs};
use super::*;

const SACCT: &str = "JobID|JobName|State|ElapsedRaw|MaxRSS|NTasks|AllocCPUS|NNodes\n";

fn points(text: &str, selection: Selection) -> Vec<String> {
    runs(text, selection).into_iter().map(|run| run.0).collect()
}

/// The ranks, threads, nodes and mebibytes of the last run.
fn given(text: &str, selection: Selection) -> Option<(u32, u32, Option<u32>, u64)> {
    let native = import(text, selection).unwrap().runs.pop()?.native?;
    let Allocation { ranks, threads, nodes } = native.allocation?;
    Some((ranks, threads, nodes, native.peak.unwrap_or_default().0 >> 20))
}

#[test]
fn a_job_with_a_killed_step_is_no_success() {
    let jobs = |step: &str, state: &str| {
        format!(
            "{SACCT}1|a_n=1|COMPLETED|60|||1|1\n2|a_n=2|COMPLETED|9|||1|1\n2.{step}|x|{state}|9|1M|1|1|1\n"
        )
    };
    for state in ["OUT_OF_MEMORY", "CANCELLED by 7", "FAILED", "TIMEOUT", "NODE_FAIL"] {
        for step in ["0", "batch"] {
            assert_eq!(points(&jobs(step, state), <_>::default()), ["n=1"], "{step} {state}");
        }
    }
    assert_eq!(points(&jobs("extern", "CANCELLED"), <_>::default()), ["n=1", "n=2"]);
    let alone = "JobID|JobName|State|Elapsed|DerivedExitCode\n\
                 1|n=1|COMPLETED|5|0:0\n2|n=2|COMPLETED|5|0:125\n";
    assert_eq!(points(alone, <_>::default()), ["n=1"]);
}

#[test]
fn a_job_that_was_killed_at_a_limit_is_a_lower_bound() {
    let text = format!(
        "{SACCT}1|a_n=1|COMPLETED|6|||1|1\n2|a_n=1|TIMEOUT|99|||1|1\n3|a_n=2|TIMEOUT|60|||1|1\n\
         4|a_n=2|TIMEOUT|600|||1|1\n5|a_n=3|FAILED|9|||1|1\n5.batch|batch|OUT_OF_MEMORY|9|2G|1|1|1\n\
         6|other|TIMEOUT|7|||1|1\n7|a_n=4|FAILED|7|||1|1\n"
    );
    let bounds = import(&text, <_>::default()).unwrap().partial.into_iter().map(|run| {
        (run.at.to_string(), run.cutoff, run.native.wall.unwrap().min.0, run.native.peak)
    });
    let timed_out = ("n=2".into(), Cutoff::Time, 600.0, None);
    let out_of_memory = ("n=3".into(), Cutoff::Memory, 9.0, Some(Bytes(2 << 30)));
    assert_eq!(bounds.collect::<Vec<_>>(), [timed_out, out_of_memory]);
}

#[test]
fn the_load_gives_the_cores_where_no_column_does() {
    let trace = |load: &str| {
        format!(
            "task_id\thash\tname\tstatus\trealtime\t%cpu\n\
             1\ta/b\tA (n=1)\tCOMPLETED\t5s\t90.0%\n2\ta/c\tA (n=2)\tCOMPLETED\t9s\t{load}\n"
        )
    };
    assert_eq!(given(&trace("780.1%"), <_>::default()), Some((1, 8, None, 0)));
    assert_eq!(given(&trace("104.0%"), <_>::default()), None);
}

#[test]
fn a_requeued_job_is_judged_by_its_last_attempt() {
    let text = format!(
        "{SACCT}1|n=1|NODE_FAIL|9|||1|1\n1.batch|batch|CANCELLED|9|9M|1|1|1\n\
         1|n=1|COMPLETED|60|||1|1\n1.batch|batch|COMPLETED|60|5M|1|1|1\n"
    );
    assert_eq!(runs(&text, <_>::default()), [("n=1".into(), Some(60.0), Some(5))]);
}

#[test]
fn bars_in_names_and_constraints_move_no_cell() {
    let text = "JobName|JobID|Submit|Start|State|Constraints|Elapsed|SubmitLine\n\
                zcat x | wc|1|0|7|COMPLETED||5|sbatch --wrap zcat x | wc\n\
                a_n=2|2|0|9|COMPLETED|zen2|zen3|60|sbatch --wrap a\n  b | c\n";
    let selection = Selection { pattern: Some("a_n={n}".into()), ..<_>::default() };
    assert_eq!(runs(text, selection), [("n=2".into(), Some(60.0), None)]);
    assert!(
        refusal(&format!("{SACCT}1|a|b|COMPLETED|5\n")).contains("line 2: the row has 5 cells")
    );
}

#[test]
fn sacct_gives_the_ranks_threads_and_nodes() {
    for (cpus, nodes, step, expected) in [
        (8, "1", "", (1, 8, Some(1), 10)),
        (32, "4", "1.0|sim|COMPLETED|60|100M|16|32|4", (16, 2, Some(4), 1600)),
        (32, "", "1.0|sim|COMPLETED|60|100M|32|32|", (32, 1, Some(4), 3200)),
        (32, "4", "1.0|orted|COMPLETED|60|800M|3|3|3", (32, 1, Some(4), 3200)),
        (32, "4", "1.0|hydra_pmi_proxy|COMPLETED|60|800M|4|4|4", (32, 1, Some(4), 3200)),
    ] {
        let text = format!(
            "{SACCT}1|n=1|COMPLETED|60|||{cpus}|{nodes}\n1.batch|batch|COMPLETED|60|10M|1|8|1\n{step}"
        );
        assert_eq!(given(&text, <_>::default()), Some(expected), "{text}");
    }
    let job = |id, ranks| {
        format!("{id}|n=1|COMPLETED|60|||{ranks}|1\n{id}.0|x|COMPLETED|60|1M|{ranks}|{ranks}|1\n")
    };
    let scaled = format!("{SACCT}{}{}", job(1, 2), job(2, 4));
    assert_eq!(points(&scaled, <_>::default()), ["ranks=2", "ranks=4"]);
    assert_eq!(points(&scaled, named(&["NTasks"])), ["NTasks=2", "NTasks=4"]);
    assert!(refusal(&scaled.replace("NTasks", "NIL")).contains("no `NTasks` column"));
}

#[test]
fn a_column_counts_workers_only_if_its_name_or_its_effect_says_so() {
    let table = |heading: &str, seconds| format!("n,{heading},seconds\n1,2,8\n1,4,{seconds}\n");
    assert_eq!(given(&table("MPI ranks", 9), <_>::default()), Some((4, 1, None, 0)));
    assert_eq!(given(&table("num_threads", 4), named(&["n"])), Some((1, 4, None, 0)));
    assert_eq!(given(&table("np", 4), <_>::default()), Some((4, 1, None, 0)));
    for size in ["np", "nodes"] {
        assert_eq!(given(&table(size, 16), <_>::default()), None);
    }
    let constant = "n,ranks,cores,nodes,seconds\n1,8,32,2,5\n2,8,32,2,9\n";
    assert_eq!(given(constant, <_>::default()), Some((8, 4, Some(2), 0)));
    assert_eq!(given(constant, named(&["n"])), Some((8, 4, Some(2), 0)));
}

#[test]
fn a_merged_benchmark_table_keeps_its_rules_apart() {
    for heading in ["rule", "Rule name", "tool"] {
        let text = format!(
            "{heading},sample,reads,s,max_rss,max_vms\nalign,a,10,45,8,9\nindex,a,10,2,1,9\nalign,b,20,75,16,20\n"
        );
        assert!(refusal(&text).contains("`align`, `index`"), "{text}");
        let only = Selection { only: vec!["align".into()], ..<_>::default() };
        let expected =
            [("reads=10".into(), Some(45.0), Some(8)), ("reads=20".into(), Some(75.0), Some(16))];
        assert_eq!(runs(&text, only), expected);
    }
}

#[test]
fn snakemakes_input_size_is_the_size_unless_a_wildcard_is() {
    let table = |wildcard: &str| {
        let row = |n| {
            format!("5\t0\tr\t{{'{wildcard}': '{n}'}}\t{{'a:1.fq': {n}0.125, 'b,2.fq': 0.375}}\n")
        };
        format!("s\th:m:s\trule_name\twildcards\tinput_size_mb\n{}{}", row(1), row(2))
    };
    let sizes = ["input_size_mb=10.5", "input_size_mb=20.5"];
    assert_eq!(points(&table("lane"), <_>::default()), sizes);
    assert_eq!(points(&table("k"), <_>::default()), ["k=1", "k=2"]);
    assert_eq!(points(&table("k"), named(&["input_size_mb"])), sizes);
    assert!(refusal(&table("k").replace("0.375", "0.3 75")).contains("column `input_size_mb`"));
    let json = r#"{"h:m:s": "", "s": 5, "input_size_mb": {"a": 10, "b": 0.5}}
                  {"h:m:s": "", "s": 9, "input_size_mb": {"a": 20, "b": 0.5}}"#;
    assert_eq!(points(json, <_>::default()), sizes);
}

#[test]
fn each_tools_sampler_sets_how_much_of_a_run_was_seen() {
    let share =
        |text: &str| import(text, <_>::default()).unwrap().runs[0].native.clone()?.sampled_share;
    let snakemake = |seconds| share(&format!("s,h:m:s,max_rss\n{seconds},0,8\n"));
    assert_eq!([15, 30, 45, 60].map(snakemake), [None, Some(0.5), None, Some(0.75)]);
    assert_eq!(share("name,realtime,peak_rss\nn=1,12.5s,8 MB\n"), Some(0.8));
    assert_eq!(share(&format!("{SACCT}1|n=1|COMPLETED|40|8M|1|1|1\n")), Some(0.75));
}

#[test]
fn a_cut_down_trace_keeps_nextflows_units() {
    for text in [
        "process,n,realtime\nA,1,5000\n",
        "n,Realtime,%cpu\n1,5000,99\n",
        "n,realtime,rchar\n1,5s,1 KB\n",
    ] {
        assert_eq!(runs(text, <_>::default()), [("n=1".into(), Some(5.0), None)], "{text}");
    }
    assert!(refusal("n,realtime\n1,5000\n").contains("seconds, or in milliseconds"));
    assert!(refusal("process,n,realtime\nA,1,5.5\n").contains("`realtime_s`"));
    let waited = "n,duration,rchar\n1,5000,9\n";
    assert!(refusal(waited).contains("includes the wait"));
    let chosen = Selection { metric: Some("duration".into()), ..<_>::default() };
    assert_eq!(runs(waited, chosen)[0].1, Some(5.0));
    let readable = "name,realtime,rchar,memory\nA (x),5s,1.5 MB,2 GB\n";
    assert_eq!(points(readable, named(&["rchar", "memory"])), ["memory=2147483648,rchar=1572864"]);
}

#[test]
fn no_hint_offers_a_number_that_only_tells_runs_apart() {
    let hint = |names: [&str; 3]| {
        let rows =
            names.iter().zip([5, 9, 20]).map(|(name, seconds)| format!("{name},{seconds}s,1\n"));
        let said = refusal(&format!("name,realtime,rchar\n{}", rows.collect::<String>()));
        said.split_once("--pattern ").map(|(_, pattern)| pattern.to_owned())
    };
    for names in [
        ["A (sample_10)", "A (sample_20)", "A (sample_40)"],
        ["A (DA188_L1)", "A (DA199_L4)", "A (DA250_L8)"],
        ["A (liver_003)", "A (liver_007)", "A (liver_020)"],
        ["A (GCA_0025.1_x)", "A (GCA_0031.1_x)", "A (GCA_0047.1_x)"],
        ["A (26)", "A (27)", "A (28)"],
        ["A (liver_70)", "A (liver_12)", "A (liver_31)"],
    ] {
        assert_eq!(hint(names), None, "{names:?}");
    }
    assert_eq!(hint(["A (n100_L1)", "A (n200_L2)", "A (n400_L1)"]).unwrap(), "'A (n{n}_*)'");
    let lanes = "n,lane,seconds\n1,1,5\n1,2,5\n2,1,9\n2,2,9\n";
    assert_eq!(points(lanes, <_>::default()), ["n=1", "n=2"]);
}
