//! Workflow files, resource files and grid requests, as users write them.

use ecost_units::{Bytes, Seconds};
use ecost_workflow::{Command, GridRequest, Resources, Workflow};
use proptest::prelude::*;

/// Each dependency as `parent>child:bytes`, with `~` for a streamed one.
fn edges(workflow: &Workflow) -> Vec<String> {
    let of = |child: &ecost_workflow::Task| -> Vec<String> {
        let show = |edge: &ecost_workflow::Edge| {
            let (parent, arrow) =
                (&workflow.tasks[edge.task].id, if edge.streamed { '~' } else { '>' });
            format!("{parent}{arrow}{}:{}", child.id, edge.bytes.0)
        };
        child.parents.iter().map(show).collect()
    };
    workflow.tasks.iter().flat_map(of).collect()
}

#[test]
fn files_and_after_make_the_dependencies() {
    let workflow = Workflow::parse(
        "task = [{name = 'c', inputs = ['x', 'sub/../y', 'dir/inner', 'given']}, {name = 's', streams = ['x']},
                 {name = 'p', outputs = ['./x', 'y', 'dir/'], output_size = 5},
                 {name = 'late', streams = ['x'], after = ['p']}]",
    );
    assert_eq!(edges(&workflow.unwrap()), ["p>c:15", "p~s:5", "p>late:5"]);
}

#[test]
fn a_folders_reader_waits_for_its_writers_unless_they_wait_for_it() {
    let workflow = Workflow::parse(
        "task = [{name = 'tar', inputs = ['d']}, {name = 'index', inputs = ['d'], outputs = ['i']},
                 {name = 'w', inputs = ['i', 'd'], outputs = ['d/sub/x'], output_size = 5}]",
    );
    assert_eq!(edges(&workflow.unwrap()), ["w>tar:5", "index>w:0"]);
}

#[test]
fn sweeps_scatter_gather_and_iterate() {
    let workflow =
        Workflow::parse(include_str!("../../examples/refinement/workflow.toml")).unwrap();
    let task = |id| &workflow.tasks[workflow.find(id).unwrap()];
    assert_eq!((workflow.tasks.len(), task("make3d:round=2").parents.len()), (51, 16));
    let classify = task("classify:part=3,round=2");
    assert_eq!(workflow.tasks[classify.parents[0].task].id, "make3d:round=1");
    let command = "classify model-1.mrc particles-3.img > classes-2-3.img";
    assert_eq!(classify.command, Some(Command::Shell(command.into())));
}

#[test]
fn values_fill_names_parameters_and_argument_lists() {
    let text = "task = [{name = 'n{i}', foreach = {i = '09..10'}, at = {n = '{i}'}, seconds = '{i} min',
                         inputs = ['a b', 'c'], command = ['run', '-n={n}', '{inputs}', '{other}']}]";
    let task = Workflow::parse(text).unwrap().tasks.swap_remove(0);
    assert_eq!(
        (&task.id[..], task.at.get("n"), task.seconds),
        ("n09", Some(9.0), Some(Seconds(540.0)))
    );
    let words = ["run", "-n=9", "a b", "c", "{other}"].map(String::from);
    assert_eq!(task.command, Some(Command::Argv(words.into())));
}

#[test]
fn a_long_file_reads_like_a_short_one_even_with_a_header_in_a_string() {
    for command in ["x", "cat <<E\n[[task]]\nname = 'fake'\nE"] {
        let task =
            |i| format!("[[task]]\nname = 't{i}'\ncommand = '''{}{command}'''\n", " ".repeat(900));
        let text: String = (0..300).map(task).collect();
        assert_eq!(Workflow::parse(&text).unwrap().tasks.len(), 300);
        let error = Workflow::parse(&format!("{text}secnds = 1")).unwrap_err();
        assert_eq!(error.line(), Some(text.lines().count() + 1));
    }
}

#[test]
fn every_wfformat_schema_gives_the_same_workflow() {
    let samples = [
        include_str!("../../tests/samples/planning/wfformat-1.0.json"),
        include_str!("../../tests/samples/planning/wfformat-1.4.json"),
        include_str!("../../tests/samples/planning/wfformat-1.5.json"),
    ];
    for sample in samples {
        let workflow = Workflow::parse(sample).unwrap();
        let split = &workflow.tasks[0];
        assert_eq!(edges(&workflow), ["split_1>count_2:300"]);
        assert_eq!((split.seconds, split.cores), (Some(Seconds(2.5)), Some(2)));
        assert_eq!(split.memory, Some(Bytes(64_000)));
        let fault = |text: String| Workflow::parse(&text).unwrap_err().cause().to_owned();
        assert!(fault(sample.replace("\"size", "\"Size")).contains("has no size"));
        assert!(fault(format!("A title\n{sample}")).contains("text before the JSON"));
    }
}

#[test]
fn a_bad_workflow_names_its_line_and_cause() {
    let faults = [
        ("name = 'b'\nsecnds = 1", 6, "did you mean `seconds`"),
        ("name = 'a'", 4, "the name is repeated"),
        ("name = 'b'\noutputs = ['./x']", 4, "also written by `a`"),
        ("name = 'b'\nafter = ['aa']", 4, "unknown task `aa`"),
        ("name = 'b'\ninputs = ['y']\noutputs = ['y']", 4, "cycle: b -> b"),
        ("name = 'b'\nseconds = -1", 4, "not a duration"),
        ("name = 'b'\nseconds = nan", 4, "not a duration"),
        ("name = 'b'\ncommand = []", 4, "empty"),
        ("name = 'b'\nhosts = 0", 4, "number of hosts"),
        ("name = 'b'\nforeach = {i = '3..1'}", 4, "empty"),
        ("name = 'b'\nforeach = {i = [1, 1]}", 4, "repeated"),
        ("name = 'b'\nforeach = {i = '1..9999', j = '1..9999'}", 4, "limit"),
        (
            "name = 'b'\nforeach = {i = '1..9999'}\ngather = {j = '1..9999'}\ninputs = ['{j}']",
            4,
            "limit",
        ),
        ("name = 'b'\nforeach = {part = '1..2'}\ninputs = ['{prat}']", 4, "did you mean `part`"),
        ("name = 'b'\nforeach = {i = 1}\n[[task]]\nname = 'c'\ninputs = ['{i}']", 7, "`gather`"),
        ("seconds = 1", 4, "no name"),
    ];
    for (task, line, cause) in faults {
        let error =
            Workflow::parse(&format!("[[task]]\nname = 'a'\noutputs = ['x']\n[[task]]\n{task}"));
        let error = error.expect_err(task);
        assert!(error.line() == Some(line) && error.to_string().contains(cause), "{task}: {error}");
    }
    let ring = "task = [{name = 'a', after = ['c']}, {name = 'b', after = ['a']}, {name = 'c', after = ['b']}]";
    assert!(Workflow::parse(ring).unwrap_err().cause().ends_with("a -> b -> c -> a"));
    assert!(Workflow::parse("version = 2\nnovelty = 1").unwrap_err().cause().contains("newer"));
}

#[test]
fn a_bad_resource_file_names_its_line_and_cause() {
    let faults = [
        ("[[resource]]\nname = 'a'", 3, "repeated"),
        ("[[resource]]\nname = 'b'\nspeed = 0", 3, "`speed`"),
        ("[[resource]]\nname = 'b'\nbackend = 'ssh'", 3, "no `host`"),
        ("[[resource]]\nname = 'b'\nnodes = 4000000000", 3, "limit"),
        ("[[resource]]\nname = 'b'\nbackend = 'Slurm'", 5, "did you mean `slurm`"),
        ("[[resource]]\nname = 'b'\nbackend = 'lsf'", 5, "there is no back end for `lsf`"),
        ("[[resource]]\nname = 'b'\nbackend = 'sge'\nsbatch_args = ['-Aa']", 3, "use `qsub_args`"),
        ("[[link]]\nbetween = ['a', 'z']", 3, "unknown resource `z`"),
    ];
    for (rest, line, cause) in faults {
        let error = Resources::parse(&format!("[[resource]]\nname = 'a'\n{rest}")).expect_err(rest);
        assert!(error.line() == Some(line) && error.to_string().contains(cause), "{rest}: {error}");
    }
}

#[test]
fn resources_survive_being_written() {
    let resources =
        Resources::parse(include_str!("../../examples/refinement/resources.toml")).unwrap();
    assert_eq!(
        Resources::parse(&resources.to_toml()),
        Ok(Resources { version: Some(1), ..resources })
    );
}

#[test]
fn grid_requests_are_read_in_full_or_in_short() {
    let full = "TightBagOf(node)[2:8] { node = [memory >= 4G && os == linux] }";
    for text in [
        full,
        "vg = TightBagOf(node) [2:8] {node = [(Memory >= 4G) && (OS == 'linux')]}",
        "tight-bag[2:8]{memory>=4G, os==linux}",
    ] {
        assert_eq!(text.parse::<GridRequest>().unwrap().to_string(), full);
    }
    for (text, cause) in [
        ("Clustr[1:2]", "ClusterOf"),
        ("ClusterOf[3:2]", "rising"),
        ("ClusterOf[1]{memory >= 1024}", "no unit"),
        ("ClusterOf[1]{cores > 1 || latency < 9ms}", "not networks"),
        ("ClusterOf[1] near ClusterOf[1]", "column 14"),
        ("ClusterOf[1] [rank = os]", "term of a rank"),
        ("LooseBagOf[40]{LooseBagOf[40]{ClusterOf[1]}}", "limit of 1000"),
        (&"(".repeat(100_000), "limit of 16"),
    ] {
        assert!(text.parse::<GridRequest>().unwrap_err().to_string().contains(cause), "{text}");
    }
}

proptest! {
    #[test]
    fn a_damaged_file_is_read_or_refused(at in 0usize..900, cut in 0usize..9, junk in r#"[\[\]{}"'=.,0-9a-z\n-]{0,4}"#) {
        let damaged = |text: &str| {
            let (head, tail) = text.split_at(at % text.len());
            format!("{head}{junk}{}", &tail[cut.min(tail.len())..])
        };
        for text in [include_str!("../../examples/refinement/workflow.toml"), include_str!("../../tests/samples/planning/wfformat-1.5.json")] {
            if let Ok(workflow) = Workflow::parse_within(&damaged(text), 500) {
                prop_assert_eq!(workflow.order().unwrap().len(), workflow.tasks.len());
            }
        }
        if let Ok(resources) = Resources::parse(&damaged(include_str!("../../examples/orb5/resources.toml"))) {
            prop_assert_eq!(Resources::parse(&resources.to_toml()).unwrap().resources, resources.resources);
        }
        let nested = "LooseBagOf(s)[1:2] [rank = -(nodes + 2) * speed] { s = (ClusterOf(n)[2:8] { n = [memory >= 4G && (os == linux || gpus > 0)] } close TightBagOf[1]) far cluster[2] }; linux <> 2 * 'free bsd'";
        prop_assert!(nested.parse::<GridRequest>().is_ok());
        if let Ok(request) = damaged(nested).parse::<GridRequest>() {
            prop_assert_eq!(request.to_string().parse(), Ok(request));
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_swept_value_reaches_a_shell_command_as_text(value in r#"[ a'"$`\\(){}*;#\n]{0,8}z"#) {
        let script = r#"printf '[%s]' {v} '{v}' "{v}" "$(printf %s {v})" "`printf %s {v}`" # {v}
cat <<END; cat <<-'RAW'
it's [{v}] [$(printf %s {v})]
END
[{v}]
RAW
printf '[%s]' $((1 << 2)) {v}"#;
        let file = serde_json::json!({"task": [{"name": "t", "foreach": {"v": [value]}, "command": script}]});
        let task = Workflow::parse(&file.to_string()).unwrap().tasks.swap_remove(0);
        let Some(Command::Shell(script)) = task.command else { panic!("a string is a script") };
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        prop_assert_eq!(String::from_utf8(printed).unwrap(), "VVVVVit's V V\nV\n[4]V".replace('V', &format!("[{value}]")));
    }
}

#[test]
fn a_small_bare_number_is_no_amount_of_memory_or_disk() {
    let task = |keys: &str| Workflow::parse(&format!("[[task]]\nname = 'a'\n{keys}"));
    let resource = |keys: &str| Resources::parse(&format!("[[resource]]\nname = 'a'\n{keys}"));
    let variant = "variant = [{name = 'v', memory = 0.5}]";
    let tasks = ["memory = 16", "memory = '64000'", "total_memory = 16", "disk = 16", variant];
    let errors = tasks.map(|keys| task(keys).unwrap_err());
    let more = ["memory = 16", "disk = 500"].map(|keys| resource(keys).unwrap_err());
    for error in errors.iter().chain(&more) {
        assert!(error.to_string().contains("could mean bytes, MiB or GiB"), "{error}");
        assert!(error.line().is_some(), "{error}");
    }
    for (size, bytes) in [("0", 0), ("'16 B'", 16), ("1e6", 1_000_000), ("'16G'", 16 << 30)] {
        let keys = format!("memory = {size}");
        assert_eq!(task(&keys).unwrap().tasks[0].memory, Some(Bytes(bytes)));
        assert_eq!(resource(&keys).unwrap().resources[0].memory, Some(Bytes(bytes)));
    }
}

#[test]
fn a_value_of_the_wrong_kind_is_told_how_to_become_right() {
    for (line, remedy) in [
        ("cores = '2'", "remove the quotes: 2"),
        ("cores = 'many; all'", "write one from 0 to 4 billion"),
        ("cores = -2", "write one from 0 to 4 billion"),
        ("mpi = 'true'", "remove the quotes: true"),
        ("mpi = 1", "write true or false"),
        ("inputs = 'a'", "put it in brackets: [\"a\"]"),
        ("os = 7", "put it in quotes: \"7\""),
        ("env = 'A=1'", "write its keys and values between { and }"),
        ("name = 'b'", "keep one of the two"),
    ] {
        let error = Workflow::parse(&format!("[[task]]\nname = 'a'\n{line}"));
        let error = error.unwrap_err();
        assert_eq!((error.line(), error.remedy()), (Some(3), remedy), "{error}");
    }
    let json = r#"{"workflow": {"tasks": [{"name": "a", "runtime": "2"}]}}"#;
    assert_eq!(Workflow::parse(json).unwrap_err().remedy(), "remove the quotes: 2");
    let single = Workflow::parse("[task]\nname = 'a'").unwrap_err();
    assert_eq!(single.cause(), "expected a list, but found a table");
}

#[test]
fn a_set_stands_after_the_parents_of_all_its_members_and_a_sweep_fills_its_name() {
    let workflow = Workflow::parse(
        "task = [{name = 'a{i}', foreach = {i = '1..2'}, together = 'run{i}', streams = ['f{i}']},
                 {name = 'b{i}', foreach = {i = '1..2'}, together = 'run{i}', outputs = ['f{i}']},
                 {name = 'c', together = 'run1', after = ['mesh']}, {name = 'mesh'}]",
    )
    .unwrap();
    let ids =
        |set: &[usize]| set.iter().map(|t| &*workflow.tasks[*t].id).collect::<Vec<_>>().join(" ");
    let sets: Vec<String> = workflow.in_sets(&workflow.order().unwrap()).map(ids).collect();
    assert_eq!(sets, ["mesh", "b1 a1 c", "b2 a2"]);
}

#[test]
fn a_set_that_cannot_start_is_refused_at_its_line() {
    let b = "{name = 'b', together = 'c', outputs = ['f']}";
    for (a, others, cause) in [
        ("inputs = ['f']", "", "it waits for `b`, which starts with `a`"),
        (
            "streams = ['g']",
            "{name = 'x', streams = ['f'], outputs = ['g']}",
            "it waits for `x`, which waits for `b`, which starts with `a`",
        ),
        (
            "after = ['x']",
            "{name = 'x', together = 'd'}, {name = 'y', together = 'd', after = ['b']}",
            "`x`, which starts with `y`, which waits for `b`, which starts with `a`",
        ),
        ("", "{name = 'x', together = ' '}", "`together` is empty"),
        ("foreach = {i = '1..256'}", "", "than the limit of 256"),
        ("", "{name = 'x', foreach = {i = [1]}, together = 'd{j}'}", "`{j}` in `together`"),
    ] {
        let a = ["name = 'a', together = 'c'", a].join(if a.is_empty() { "" } else { ", " });
        let error = Workflow::parse(&format!("task = [{{{a}}}, {b}, {others}]")).unwrap_err();
        assert!(error.cause().contains(cause), "{error}");
    }
    let text =
        "[[task]]\nname = 'b'\ntogether = 'c'\n[[task]]\nname = 'a'\ntogether = 'c'\nafter = ['b']";
    assert!(Workflow::parse(text).unwrap_err().to_string().contains("line 4"));
}

#[test]
fn a_stage_holds_all_of_a_set_or_none() {
    let workflow = Workflow::parse(
        "task = [{name = 'list', outputs = ['rows.tsv'], together = 'c'}, {name = 'beside', together = 'c'},
                 {name = 'row', foreach = 'rows.tsv', together = 'd'}, {name = 'server', together = 'd'},
                 {name = 'other'}]",
    )
    .unwrap();
    assert_eq!(workflow.next_stage().1, [true, true, false, false, false]);
    assert_eq!(workflow.known(), [true, true, false, false, true]);
}
