use ecost_profile::{Accesses, Module, Reference, Run, Site, Trace};
use ecost_units::Point;
use proptest::prelude::*;

use super::*;

const MIB: u64 = 1 << 20;

pub(super) fn import(text: &str, selection: Selection) -> Result<Profile> {
    let mut importer = Importer::new(selection);
    importer.add(text, "bench/mm_n=100.tsv")?;
    importer.finish()
}

/// Each run's point, median time and peak in mebibytes.
pub(super) type Runs = Vec<(String, Option<f64>, Option<u64>)>;

pub(super) fn runs(text: &str, selection: Selection) -> Runs {
    let profile = import(text, selection).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let summary = |run: Run| {
        let native = run.native.unwrap();
        (run.at.to_string(), native.wall.map(|w| w.median.0), native.peak.map(|p| p.0 / MIB))
    };
    profile.runs.into_iter().map(summary).collect()
}

pub(super) fn named(parameters: &[&str]) -> Selection {
    Selection { parameters: parameters.iter().map(|&name| name.into()).collect(), ..<_>::default() }
}

pub(super) fn refusal(text: &str) -> String {
    import(text, Selection::default()).unwrap_err().to_string()
}

const FILES: [&str; 10] = [
    "n,threads,rep,time (ms),memory_mib\n100,4,1,61000,8\n100,4,2,63000,7\n200,4,1,90000,16\n",
    "n\tseconds\tpeak\n100\t1:02\t8M\n2e2\t1m30s\t16 MiB\n",
    "PARAMETER n\nPOINTS (100) (200)\nREGION main\nMETRIC time\nDATA 61 63\nDATA 90\n\
     METRIC visits\nDATA 1\nDATA 1\nMETRIC memory_mib\nDATA 8\nDATA 16\n",
    r#"{"parameters": ["n"], "measurements": {"main": {
        "time": [{"point": [100], "values": [62]}, {"point": [200], "values": [90]}],
        "peak_mib": [{"point": [100], "values": [8]}, {"point": [200], "values": [16]}]}}}"#,
    r#"{"params": {"n": 100}, "value": [61, 63]}
       {"params": {"n": 200}, "value": 90}
       {"params": {"n": 100}, "metric": "rss_mib", "value": 8}
       {"params": {"n": 200}, "metric": "rss_mib", "value": 16}"#,
    "task_id\tname\tstatus\tduration\trealtime\tpeak_rss\n1\tMM (n=100)\tCOMPLETED\t5m\t1m 2s\t8 MB\n\
     2\tMM (n=200)\tFAILED\t5m\t2s\t-\n3\tMM (n=200)\tCACHED\t5m\t1m 30s\t16 MB\n",
    "task_id,process,tag,realtime,peak_rss\n1,MM,n=100,62000,8388608\n2,MM,n=200,90000,16777216\n",
    "JobID|JobName|State|Elapsed|MaxRSS|NTasks\n1|mm_n=100|COMPLETED|00:01:02||\n\
     1.batch|batch|COMPLETED|00:01:02|8192K|1\n2|mm_n=200|TIMEOUT|00:01:00||\n\
     3|mm_n=200|COMPLETED|00:01:30||\n3.batch|batch|COMPLETED|00:01:30|1M|1\n\
     3.0|mm|COMPLETED|00:01:29|4M|4\n",
    "s\th:m:s\tmax_rss\trule_name\twildcards\n62\t0:01:02\t8.00\tmm\t{'n': '100', 'kind': 'a'}\n",
    r#"{"h:m:s": "0:01:02", "max_rss": 8.0, "s": 62.0}"#,
];

#[test]
fn every_format_gives_the_same_runs() {
    let all = [("n=100".into(), Some(62.0), Some(8)), ("n=200".into(), Some(90.0), Some(16))];
    for text in FILES {
        let expected = if text.contains("h:m:s") { &all[..1] } else { &all };
        assert_eq!(runs(text, Selection::default()), expected, "{text}");
        if !text.starts_with('{') {
            let saved = format!("Time of our runs, by size\n\n{}", text.replace('\n', "\n\n"));
            assert_eq!(runs(&saved.to_uppercase(), Selection::default()), expected, "{saved}");
        }
    }
}

#[test]
fn extra_ps_older_json_is_read() {
    let json = r#"{"parameters": [{"id": 1, "name": "p"}], "callpaths": [{"id": 1, "name": "f"}],
        "metrics": [{"id": 2, "name": "metr"}],
        "coordinates": [{"id": 3, "parameter_value_pairs": [{"parameter_id": 1, "parameter_value": 8}]}],
        "measurements": [{"callpath_id": 1, "coordinate_id": 3, "metric_id": 2, "value": 1.5}]}"#;
    assert!(refusal(json).contains("--metric 'metr'"));
    let selection = Selection { metric: Some("metr".into()), ..Selection::default() };
    assert_eq!(runs(json, selection), [("p=8".into(), Some(1.5), None)]);
}

#[test]
fn different_programs_are_never_mixed() {
    let text = "program,n,time\nsort,1,2\ngzip,1,5\n";
    assert!(refusal(text).contains("`gzip`, `sort`"));
    let only = Selection { only: vec!["GZIP".into()], ..Selection::default() };
    assert_eq!(runs(text, only), [("n=1".into(), Some(5.0), None)]);
    assert_eq!(runs(text, named(&["n"])), [("n=1".into(), Some(3.5), None)]);
}

#[test]
fn a_number_in_a_name_is_a_size_only_if_the_user_says_so() {
    let text = "JobID|JobName|State|ElapsedRaw\n1|mm_100|COMPLETED|5\n2|other|COMPLETED|9\n";
    assert!(refusal(text).contains("--pattern 'mm_{n}'"));
    let selection = Selection { pattern: Some("mm_{n}".into()), ..Selection::default() };
    assert_eq!(runs(text, selection), [("n=100".into(), Some(5.0), None)]);
}

#[test]
fn what_is_unclear_is_refused_with_its_line() {
    for (text, expected) in [
        ("n,secnods\n1,2\n", "line 1: unknown column `secnods`\n  remedy: did you mean `seconds`?"),
        ("n,time,memroy\n1,2,3\n", "did you mean `memory`?"),
        ("n,time,memory\n1,2,300\n", "line 2: column `memory`: a peak memory of `300` has no unit"),
        ("n,time\n1,2\n1o,3\n", "line 3: column `n`: `1o` is not a number"),
        ("n,time\n1k,2\n2k,3\n", "line 2: column `n`: `1k` is not a number: its letter"),
        ("n,time\n500,2\n1.5M,3\n", "remedy: write 1500000 or 1572864"),
        ("n,time_min,time_max\n1,2,3\n", "`time_min` may be a time in minutes"),
        ("\n", "the file is empty"),
        ("JobID|State|Elapsed|NCPUS\n1|COMPLETED|5|x\n", "`x` is not a count"),
        ("n,time\n1,-2\n", "line 2: column `time`: `-2` is not a duration"),
        ("n,time\n1,2\n,3\n", "line 3: the parameter `n` has no value"),
        ("n,n,time\n1,2,3\n", "shares the name `n`"),
        ("PARAMETER n\nPOINTS 1 2\nREGOIN a\nDATA 1\n", "did you mean `REGION`?"),
        ("PARAMETER n\nPOINTS 1\nDATA 1,5\n", "line 3: `1,5` is not a number"),
        ("JobID|State|Elapsed\n1|COMPLETED.|5\n", "did you mean `COMPLETED`?"),
        ("Results\n{}", "line 2: there is text before the JSON"),
        ("PARAMETER n\nPOINTS 1 2\nDATA 1\n", "1 DATA lines for 2 points"),
        (r#"{"parameters": [], "measurments": {}}"#, "did you mean `measurements`?"),
    ] {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

/// The runs of a table, and the remarks about it.
fn told(text: &str) -> (Runs, String) {
    let mut importer = Importer::new(Selection::default());
    importer.add(text, "").unwrap_or_else(|error| panic!("{error}\n{text}"));
    (runs(text, Selection::default()), importer.take_remarks().join("\n"))
}

#[test]
fn a_unit_is_found_wherever_a_heading_has_it() {
    for (time, cell) in [
        ("minutes", "2"),
        ("Total hours", "2m"),
        ("ms", "120000"),
        ("elapsedMs", "120000"),
        ("time in milliseconds", "120000"),
        ("avg_time_min", "2"),
        ("wall-clock time [s]", "120"),
    ] {
        for (peak, size) in [
            ("peakRSS (MiB)", "8"),
            ("memoryUsedMiB", "8"),
            ("Maximum resident set size (kbytes)", "8192"),
            ("max_rss_megabytes", "8.4"),
        ] {
            let text = format!("n,{time},{peak}\n1,{cell},{size}\n");
            assert_eq!(told(&text), (vec![("n=1".into(), Some(120.0), Some(8))], String::new()));
        }
    }
    assert_eq!(told("hours,seconds\n1,5\n2,9\n").0[1], ("hours=2".into(), Some(9.0), None));
    assert_eq!(told("hours,peak\n1,5M\n2,9M\n").0[1], ("hours=2".into(), None, Some(9)));
    let (runs, remarks) = told("n,time,elapsed\n1,10:31:07,5\n");
    assert_eq!((runs[0].1, &*remarks), (Some(5.0), "column `elapsed` is used, and not `time`"));
}

#[test]
fn failed_runs_are_left_out_and_counted() {
    for (heading, good, bad) in [
        ("exit_code", "0", "137"),
        ("Return Code", "0", "-9"),
        ("ExitCode", "0:0", "0:9"),
        ("rc", "0", ""),
        ("status", "OK", "timed out"),
        ("status", "0", "1"),
        ("state", "COMPLETED", "CANCELLED by 7"),
        ("success", "1", "0"),
        ("timed_out", "false", "TRUE"),
    ] {
        let text = format!("n,seconds,{heading}\n1,5,{good}\n2,crashed,{bad}\n2,9,{good}\n");
        let expected = [("n=1".into(), Some(5.0), None), ("n=2".into(), Some(9.0), None)];
        let remark = format!("left out as failed, by column `{heading}`: the run on line 3");
        assert_eq!(told(&text), (expected.into(), remark));
        assert_eq!(runs(&text, named(&["n"])), told(&text).0);
    }
    assert!(refusal("n,time,status\n1,2,1\n2,3,1\n3,0.1,0").contains("which number means success"));
    assert!(refusal("n,time,status\n1,2,ok\n2,3,faild").contains("did you mean `failed`?"));
    assert!(refusal("n,time,state\n1,2,solid\n2,3,liquid").contains("2 different things"));
}

#[test]
fn a_column_is_a_parameter_only_if_its_name_or_its_values_say_so() {
    let table = |heading: &str, cells: [u32; 4]| {
        let rows = [1, 1, 2, 2].iter().zip(cells).map(|(n, cell)| format!("{n},{cell},{n}0\n"));
        format!("n,{heading},seconds\n{}", rows.collect::<String>())
    };
    for heading in
        ["job_id", "GFlops", "cpu%", "setup_ms", "minutes", "ms", "MB", "queue time", "start_time"]
    {
        let (runs, remarks) = told(&table(heading, [7, 8, 9, 10]));
        assert_eq!(runs, [("n=1".into(), Some(10.0), None), ("n=2".into(), Some(20.0), None)]);
        assert!(remarks.starts_with(&format!("left out: column `{heading}`")), "{remarks}");
    }
    for heading in ["order", "max_iter", "simulated_days", "mutation_rate"] {
        let (runs, remarks) = told(&table(heading, [7, 8, 7, 8]));
        assert!(runs.len() == 4 && remarks.contains(&format!("`n`, `{heading}`")), "{remarks}");
    }
    assert!(refusal("n,t,peak\n1,0.5,1M\n2,0.9,2M\n").contains("column `t` may be"));
    let mut importer = Importer::new(Selection::default());
    importer.add("n,time,machine\n1,2,a\n2,3,b\n", "").unwrap();
    assert!(importer.take_remarks()[0].contains("column `machine`") && importer.finish().is_err());
    let weak_scaling = told(&table("threads", [4, 4, 8, 8]));
    assert_eq!((&*weak_scaling.0[1].0, &*weak_scaling.1), ("n=2,threads=8", ""));
    let unclear = told(&table("temperature", [61, 62, 63, 64])).1;
    assert!(unclear.contains("taken to be `n`, `temperature`"), "{unclear}");
}

#[test]
fn a_column_of_units_serves_the_bare_numbers_that_it_suits() {
    let clean = told("n,seconds,peak\n1,300,2G\n2,7200,4G\n");
    assert_eq!(told("n,Time,Memory,Unit\n1,5,2G,min\n2,2,4G,H\n"), clean);
    assert!(refusal("n,time,unit\n1,5,min\n2,2,mnutes\n").contains("unknown unit `mnutes`"));
    assert_eq!(told("n,time,time unit,memory,memory unit\n1,5,min,2,GiB\n2,2,h,4,GiB\n"), clean);
}

#[test]
fn merged_profiles_keep_each_reference_at_its_instruction() {
    let profile = |n: f64, offsets: [u64; 2]| {
        let accesses = |reference| Accesses { reference, ..Accesses::default() };
        let trace = Trace { accesses: vec![accesses(0), accesses(1)], ..Trace::default() };
        let at = Point::default().with("n", n);
        Profile {
            parameters: vec!["n".into()],
            modules: vec![Module::default()],
            sites: offsets.map(|offset| Site { offset, ..Site::default() }).into(),
            references: [0, 1].map(|site| Reference { site, ..Reference::default() }).into(),
            runs: vec![Run { at, trace: Some(trace), ..Run::default() }],
            ..Profile::default()
        }
    };
    let both = merge(profile(1.0, [10, 20]), profile(2.0, [30, 10])).unwrap();
    let offset =
        |a: &Accesses| both.sites[both.references[a.reference as usize].site as usize].offset;
    let offsets: Vec<u64> =
        both.runs[1].trace.iter().flat_map(|t| &t.accesses).map(offset).collect();
    assert_eq!((offsets, both.references.len()), (vec![30, 10], 3));
    let mut rebuilt = profile(3.0, [10, 20]);
    rebuilt.modules[0].build_id = "other".into();
    assert!(merge(both, rebuilt).unwrap_err().cause().contains("different builds"));
}

proptest! {
    #[test]
    fn times_survive_any_separator(
        times in prop::collection::vec(0.001..1e6f64, 1..20),
        separator in "[,;|\t ]",
    ) {
        let rows = times.iter().enumerate().map(|(n, time)| format!("{n}{separator}{time}\n"));
        let text = format!("n{separator}time\n{}", rows.collect::<String>());
        let read: Vec<f64> = runs(&text, Selection::default()).iter().flat_map(|run| run.1).collect();
        prop_assert_eq!(read, times);
    }

    #[test]
    fn a_damaged_file_gives_a_valid_profile_or_an_error(
        file in 0..FILES.len(), at in 0..300usize, damage in "[-0-9,;|\t\n\"{=é ]{0,3}",
    ) {
        let mut text = FILES[file].to_owned();
        let at = at % text.len();
        text.replace_range(at..=at, &damage);
        if let Ok(profile) = import(&text, Selection::default()) {
            use ecost_units::stored::Stored;
            prop_assert_eq!(Profile::from_json(&profile.to_json()), Ok(profile));
        }
    }
}
