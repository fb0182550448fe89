use ecost_tests::{Scratch, have, succeed};

use crate::have_module;

#[test]
fn bash_completes_commands_and_flags() {
    let scratch = Scratch::default();
    scratch.write("ecost.bash", scratch.ok(&["completions", "bash"]));
    let script = "source ecost.bash; COMP_WORDS=(ecost queue --rep); COMP_CWORD=2; \
                  _ecost ecost --rep queue; echo ${COMPREPLY[*]}";
    assert_eq!(succeed(scratch.program("bash").args(["-c", script])), "--replay\n");
}

#[test]
fn each_command_has_a_manual_page() {
    let scratch = Scratch::default();
    scratch.ok(&["man", "man1"]);
    assert!(scratch.read("man1/ecost-export-dot.1").contains("Graphviz"));
    if have("man") {
        let page = succeed(scratch.program("man").args(["-l", "man1/ecost-queue.1"]));
        assert!(page.contains("ecost queue log --replay"), "{page}");
    }
}

#[test]
fn each_schema_accepts_a_good_file_and_refuses_a_misspelt_key() {
    if !have_module("jsonschema") {
        return;
    }
    let scratch = Scratch::default();
    scratch.ok(&["machine", "epyc-7763", "-o", "node.toml"]);
    let check = "import json, jsonschema, tomllib\n\
        schema = json.load(open('schema.json'))\n\
        jsonschema.Draft7Validator.check_schema(schema)\n\
        text = open('file.toml').read()\n\
        for text in text, text.replace('name =', 'nmae ='):\n\
        \tprint(jsonschema.Draft7Validator(schema).is_valid(tomllib.loads(text)))";
    for (kind, text) in [
        ("workflow", "[[task]]\nname = 'a'\ncommand = ['true']\nseconds = '2h30m'".to_owned()),
        ("resources", "[[resource]]\nname = 'a'\ncores = 8\nmemory = '16 GiB'".to_owned()),
        ("machine", scratch.read("node.toml")),
    ] {
        scratch.write("schema.json", scratch.ok(&["schema", kind]));
        scratch.write("file.toml", text);
        let verdicts = succeed(scratch.program("python3").args(["-c", check]));
        assert_eq!(verdicts, "True\nFalse\n", "{kind}");
    }
}
