use ecost_predictor::advice::Ending::{Failed, Finished, OutOfMemory, OutOfTime};
use proptest::prelude::*;

use std::path::Path;

use super::*;

const GIB: f64 = 1_073_741_824.0;

const SACCT: &str = "\
JobID|JobName|State|Elapsed|TotalCPU|MaxRSS|NTasks|AllocCPUS|NNodes|ReqMem|Timelimit
1_1|align_s1|COMPLETED|01:00:00|02:00:00|||4|1|2Gc|04:00:00
1_1.batch|batch|COMPLETED|01:00:00|02:00:00|3G|1|4|1||
1_1.extern|extern|COMPLETED|01:00:00|00:00:00|1M|1|4|1||
1_2|align_s2|FAILED|00:10:00|10:00.500|||4|1|8G|UNLIMITED
1_2.batch|batch|OUT_OF_MEMORY|00:10:00|10:00.500|5G|1|4|1||
1_[3-9]|align|PENDING|00:00:00|00:00:00|||4|1|8G|04:00:00
2|align_s3|RUNNING|00:10:00|00:00:00|||4|1|8G|04:00:00
3|align_s4|CANCELLED by 7|00:10:00|00:00:00|||4|1|8G|04:00:00
4|ocean|TIMEOUT|1-00:00:10|00:00:00|||8|2|16Gn|1-00:00:00
4.0|model|CANCELLED|1-00:00:10|00:00:00|1G|8|8|2||
5|quick|COMPLETED|00:00:09|00:08.000|||1|1|0?|00:10:00
5.batch|batch|COMPLETED|00:00:09|00:08.000|1200K|1|1|1||
";

fn read_in(text: &str, lines: usize) -> Result<Past> {
    let all: Vec<&str> = text.split_inclusive('\n').collect();
    let parts = all.chunks(lines).map(|part| Ok(part.concat().into_bytes()));
    let mut reader = JobReader::default();
    assert!(reader.read(parts, Path::new("benchmarks/sort/a.tsv"), Path::new(""))?);
    Ok(reader.finish().0)
}

fn read(text: &str) -> Past {
    read_in(text, usize::MAX).unwrap()
}

fn endings(jobs: &[Job]) -> Vec<ecost_predictor::advice::Ending> {
    jobs.iter().map(|job| job.ending).collect()
}

#[test]
fn sacct_gives_each_ended_job_with_the_memory_of_all_its_nodes() {
    let past = read(SACCT);
    let (first, ocean) = (past["align"][0], past["ocean"][0]);
    assert_eq!(endings(&past["align"]), [Finished, OutOfMemory, Failed]);
    assert_eq!((first.asked_bytes, first.peak_bytes), (Some(8.0 * GIB), Some(3.0 * GIB)));
    assert_eq!((first.busy_cores, first.asked_seconds), (Some(2.0), Some(14_400.0)));
    assert_eq!((ocean.asked_bytes, ocean.peak_bytes), (Some(32.0 * GIB), Some(8.0 * GIB)));
    assert_eq!((ocean.ending, ocean.ranks_and_nodes), (OutOfTime, Some((8, 2))));
    // The one sample saw only the shell.
    assert_eq!((past["quick"][0].peak_bytes, past["quick"][0].asked_bytes), (None, None));
    assert_eq!(read(&SACCT.repeat(2)), past);
}

#[test]
fn a_trace_gives_kills_by_their_status_and_a_cached_task_once() {
    let past = read(
        "hash\tname\tstatus\texit\tmemory\ttime\trealtime\t%cpu\tpeak_rss\trchar
a\tA:B (x)\tFAILED\t137\t2 GB\t1h\t5m\t-\t-\t-
b\tA:B (x)\tCOMPLETED\t0\t4 GB\t1h\t10m\t150.0%\t3 GB\t9 GB
b\tA:B (x)\tCACHED\t0\t4 GB\t1h\t10m\t150.0%\t3 GB\t9 GB
c\tA:B (y)\tFAILED\t140\t2 GB\t1h\t59m 20s\t-\t-\t-
d\tA:B (y)\tFAILED\t143\t2 GB\t1h\t1h\t-\t-\t-
e\tA:B (y)\tFAILED\t143\t2 GB\t1h\t3m\t-\t-\t-
f\tA:B (z)\tFAILED\t1\t2 GB\t1h\t1s\t-\t-\t-
g\tA:B (z)\tRUNNING\t-\t2 GB\t1h\t-\t-\t-\t-
",
    );
    let jobs = &past["A:B"];
    assert_eq!(endings(jobs), [OutOfMemory, Finished, OutOfTime, OutOfTime, Failed, Failed]);
    assert_eq!((jobs[0].asked_bytes, jobs[1].busy_cores), (Some(2.0 * GIB), Some(1.5)));
    assert_eq!(jobs[1].input_size, None);
}

#[test]
fn a_benchmark_gives_its_rule_its_resources_and_its_inputs() {
    let bare = read("s\th:m:s\tmax_rss\tmean_load\n60\t0:01:00\t1024\t200\n");
    assert_eq!((bare["sort"][0].peak_bytes, bare["sort"][0].busy_cores), (Some(GIB), Some(2.0)));
    let json = r#"{"s": 60, "h:m:s": "", "max_rss": 1024, "rule_name": "bwa2", "threads": 4, "resources": {"mem_mib": 2048, "runtime": 5}, "input_size_mb": {"a": 1000, "b": 24}}"#;
    let table = "s\trule_name\tmax_rss\tthreads\tresources\tinput_size_mb\n\
        60\tbwa2\t1024\t4\t{'mem_mib': 2048, 'runtime': 5}\t{'a': 1000, 'b': 24}\n";
    assert_eq!(read(json), read(table));
    let job = read(json)["bwa2"][0];
    assert_eq!((job.input_size, job.asked_bytes), (Some(GIB), Some(2.0 * GIB)));
    assert_eq!((job.asked_seconds, job.asked_cores), (Some(300.0), Some(4)));
}

#[test]
fn a_plain_table_may_have_units_requests_and_outcomes() {
    let past = read("Step;Minutes;Peak GiB;Input size (GiB);status\n1;1,5;2;4;ok\n1;1;2;;OOM\n");
    let job = past["1"][0];
    assert_eq!((job.seconds, job.input_size), (Some(90.0), Some(4.0 * GIB)));
    assert_eq!(endings(&past["1"]), [Finished, OutOfMemory]);
    assert_eq!(coming_tasks("step,input_size\nNA,1e3\nb,\n").unwrap()[0], ("NA".into(), Some(1e3)));
    assert!(coming_tasks("step,input_sise\na,1\n").is_err());
}

#[test]
fn a_step_that_may_be_a_slip_is_pointed_out() {
    let mut reader = JobReader::default();
    for step in ["sort", "Sort.", "align", "Total"] {
        reader.add(step, Job::default()).unwrap();
    }
    let (_, remarks) = reader.finish();
    assert!(remarks.len() == 2 && remarks[1].starts_with("`Sort.` and `sort`"), "{remarks:?}");
}

#[test]
fn names_lose_their_numbers() {
    for (name, step) in [
        ("align_12", "align"),
        ("sample7-sort", "sort"),
        ("mm_n=200", "mm"),
        ("sim42", "sim"),
        ("job7", "job"),
        ("fit_3fa9c01b", "fit"),
        ("nf-RNA_BOWTIE2_(liver)", "nf-RNA_BOWTIE2"),
        ("1234", "unnamed"),
    ] {
        assert_eq!(of_job_name(name), step);
    }
    for (path, rule) in [
        ("out/bowtie2/liver.tsv", "bowtie2"),
        ("out/sample1/sort.tsv", "sort"),
        ("out/x/benchmarks/s1.sort.benchmark.txt", "sort"),
        ("out/multiply_n=300.tsv", "multiply"),
    ] {
        assert_eq!(steps::of_benchmark(Path::new(path), Path::new("out")), rule);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(16), ..ProptestConfig::default() })]

    #[test]
    fn parts_of_any_length_give_the_same_jobs_and_lines(lines in 2..14usize) {
        let quoted = format!("step,seconds\n{}", "a,1\n\"b\nc\",2\n".repeat(5));
        for text in [SACCT, &quoted] {
            prop_assert_eq!(read_in(text, lines), Ok(read(text)));
        }
        let damaged = SACCT.replace("00:00:09|00:08.000|||", "00:xx:09|00:08.000|||");
        prop_assert_eq!(read_in(&damaged, lines).unwrap_err().line(), Some(12));
    }
}

#[test]
fn steps_that_ran_side_by_side_hold_their_memory_together() {
    let steps: String = (0..4).map(|n| format!("1.{n}|py|COMPLETED|3600|8G|1|1\n")).collect();
    let text = format!(
        "JobID|JobName|State|ElapsedRaw|MaxRSS|NTasks|AllocCPUS\n1|farm|COMPLETED|3600|||4\n{steps}"
    );
    assert_eq!(read_in(&text, 100).unwrap()["farm"][0].peak_bytes, Some((32u64 << 30) as f64));
}

#[test]
fn the_jobs_that_ecost_queues_to_retry_others_are_no_step() {
    let text = "JobID|JobName|State|ElapsedRaw|MaxRSS\n1041|sim|COMPLETED|60|1G\n\
        1042|ecost-after-1041|COMPLETED|1|\n";
    assert_eq!(Vec::from_iter(read_in(text, 100).unwrap().into_keys()), ["sim"]);
}
