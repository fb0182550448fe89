//! `ecost serve`, on a loopback port of its own choosing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ecost_tests::{Scratch, have, is_root, succeed};
use serde_json::{Value, json};

use crate::{AWKWARD_NAMES, fit_timings, list, number, with_matmul};

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(scratch: &Scratch, args: &[&str]) -> Self {
        let mut command = scratch.command(&[&["serve", "--listen", "127.0.0.1:0"], args].concat());
        let mut process = command.env_remove("ECOST_TOKEN").stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { process, address: line.trim().trim_start_matches("http://").to_owned() }
    }

    /// The status and body of the answer to a request with the given first line and headers.
    fn send(&self, line: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        let head = format!(
            "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {length}"
        );
        // A server that refuses a body may close, and so reset the connection, before it is all sent.
        let _ = stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes());
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        assert!(head.contains("content-type: application/json"), "{answer}");
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
    }

    fn get(&self, path: &str) -> (u16, Value) {
        self.send(&format!("GET {path}"), "Host: localhost", "")
    }

    fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.send(&format!("POST {path}"), "Host: localhost", &body.to_string())
    }

    fn schedule(&self, workflow: impl Into<Value>, resources: &str) -> (u16, Value) {
        self.post("/v1/schedule", &json!({ "workflow": workflow.into(), "resources": resources }))
    }

    fn model_names(&self) -> Vec<Value> {
        let (_, answer) = self.get("/v1/models");
        list(&answer["models"]).iter().map(|model| model["name"].clone()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[track_caller]
fn assert_refused((status, problem): (u16, Value), expected: u16, words: &str) {
    assert!(status == expected && problem.to_string().contains(words), "{status}: {problem}");
}

#[test]
fn the_service_answers_as_the_commands_do() {
    let scratch = with_matmul();
    scratch.ok(&["machine", "xeon-8470", "-o", "node.toml"]);
    let server = Server::start(&scratch, &[]);
    let (_, listed) = server.get("/v1/models");
    assert_eq!(listed["models"][0]["parameters"], json!({ "n": [50.0, 150.0] }));
    assert!(list(&server.get("/v1/machines").1["machines"]).iter().any(|m| m["name"] == "node"));

    let command =
        ["predict", "matmul.model.json", "--at", "n=3001", "--json", "--machine", "node.toml"];
    let one = scratch.json(&command);
    assert_eq!(server.get("/v1/predict?model=matmul&at=n=3001&machine=node"), (200, one.clone()));
    let both = scratch.json(&[&command[..], &["--machine", "epyc-7763"]].concat());
    let request =
        json!({ "model": "matmul", "at": { "n": 3001 }, "machines": ["node", "epyc-7763"] });
    assert_eq!(server.post("/v1/predict", &request), (200, both));
    let (_, at_home) = server.get("/v1/predict?model=matmul&at=n=99");
    assert_eq!(at_home["predictions"][0]["machine"], "measured");

    let smaller = scratch.json(&[&command[..], &["--cache", "L3=8M"]].concat());
    let request =
        json!({ "model": "matmul", "at": { "n": 3001 }, "machine": "node", "caches": ["L3=8M"] });
    let (_, answer) = server.post("/v1/what-if", &request);
    let expected = number(&smaller["predictions"][0]["seconds"]["estimate"]);
    assert_eq!(answer["before"]["seconds"], one["predictions"][0]["seconds"]);
    assert!((number(&answer["seconds"]) / expected - 1.0).abs() < 1e-9);
    assert!(number(&answer["speedup"]) < 1.0);
}

#[test]
fn a_schedule_is_the_commands_and_runs_nothing() {
    let scratch = with_matmul();
    let workflow = json!({ "task": [
        { "name": AWKWARD_NAMES[0], "command": "touch ran", "model": "matmul.model.json", "at": { "n": 900 } },
        { "name": AWKWARD_NAMES[1], "command": "touch ran", "seconds": 3 },
    ]});
    let resources = "[[resource]]\nname = 'a'\nmachine = 'epyc-7763'\nnodes = 2\n";
    scratch.write("w.json", workflow.to_string());
    scratch.write("r.toml", resources);
    let expected = scratch.json(&["schedule", "w.json", "--resources", "r.toml", "--json"]);
    let (status, plan) = Server::start(&scratch, &[]).schedule(workflow, resources);
    assert_eq!((status, &plan["tasks"]), (200, &expected["tasks"]));
    assert_eq!(plan["makespan"], expected["makespan"]);
    assert!(!scratch.path("ran").exists());
}

#[test]
fn nothing_outside_the_folder_is_read() {
    let scratch = Scratch::default();
    fit_timings(&scratch, "outside", |n| n);
    scratch.ok(&["machine", "epyc-7763", "-o", "outside.toml"]);
    scratch.write("served/inside.json", scratch.read("outside.json"));
    scratch.write("served/damaged.json", "{");
    std::os::unix::fs::symlink(scratch.path("outside.json"), scratch.path("served/link.json"))
        .unwrap();
    let server = Server::start(&scratch, &["served"]);
    assert_eq!(server.model_names(), ["inside"]);

    for name in ["../outside.json", "outside.json", scratch.path("outside.json").to_str().unwrap()]
    {
        let request = json!({ "model": name, "at": { "n": 5 } });
        assert_refused(server.post("/v1/predict", &request), 400, "unknown model");
    }
    let schedule = |task: &str, resource: &str| {
        let workflow = format!("[[task]]\nname = 't'\ncommand = 'true'\n{task}");
        server.schedule(workflow, &format!("[[resource]]\nname = 'r'\n{resource}"))
    };
    assert_eq!(schedule("model = 'inside'\nat = { n = 5 }", "").0, 200);
    assert_refused(schedule("model = 'outside.json'", ""), 400, "unknown model");
    for size in ["at_file = 'timings.csv'", "at_size = { n = 'timings.csv' }"] {
        assert_refused(schedule(&format!("model = 'inside'\n{size}"), ""), 400, "reads none");
    }
    assert_refused(schedule("", "machine = 'outside.toml'"), 400, "unknown machine");
    assert_refused(schedule("", "queue_log = 'timings.csv'"), 400, "reads none");
}

#[test]
fn a_new_model_is_served_without_a_restart() {
    let scratch = Scratch::default();
    fit_timings(&scratch, "first", |n| n);
    let server = Server::start(&scratch, &[]);
    std::fs::rename(scratch.path("first.json"), scratch.path("second.json")).unwrap();
    let start = Instant::now();
    while server.model_names() != ["second"] {
        assert!(start.elapsed() < Duration::from_secs(60), "{:?}", server.model_names());
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn mistakes_and_excesses_are_refused_with_a_remedy() {
    let scratch = with_matmul();
    let server = Server::start(&scratch, &[]);
    assert_refused(server.get("/v1/predict?model=matmull"), 400, "did you mean `matmul`");
    assert_refused(server.get("/v1/predict?model=matmul"), 400, "`n` has no value");
    assert_refused(server.get("/v1/predict?model=matmul&at=n=1e300"), 400, "too large");
    let predict = |request| server.post("/v1/predict", &request);
    assert_refused(predict(json!({ "modle": "x" })), 400, "did you mean `model`");
    assert_refused(server.get("/v1/schedule"), 405, "/openapi.json");
    for (body, words) in [("{\"model\": \"matmul\"", "not closed"), ("", "nothing where JSON")] {
        assert_refused(server.send("POST /v1/predict", "Host: localhost", body), 400, words);
    }
    assert_refused(server.get("/"), 404, "/openapi.json");
    assert_refused(predict(json!({ "model": "m".repeat(66_000) })), 413, "at most");

    let what_if = |key: &str, value| {
        server.post("/v1/what-if", &json!({ "model": "matmul", "at": { "n": 512 }, key: value }))
    };
    assert_refused(what_if("caches", json!(["L3=512G"])), 400, "limit");
    assert_refused(what_if("memory_latency", json!(0)), 400, "factor");
    let schedule = |tasks: usize, nodes: u32, effort: f64| {
        let tasks: Vec<_> = (0..tasks).map(|task| json!({ "name": format!("t{task}") })).collect();
        let resources = json!({ "resource": [{ "name": "r", "nodes": nodes }] });
        let request =
            json!({ "workflow": { "task": tasks }, "resources": resources, "effort": effort });
        server.post("/v1/schedule", &request)
    };
    assert_eq!(schedule(10_000, 4, 0.0).0, 200);
    assert_refused(schedule(10_001, 4, 0.0), 400, "tasks");
    assert_refused(schedule(1, 10_001, 0.0), 400, "10001 nodes");
    assert_refused(schedule(1, 1, 50.0), 400, "effort");
}

#[test]
fn a_token_is_demanded_and_without_one_only_local_clients_are_served() {
    let scratch = Scratch::default();
    let health = |server: &Server, headers| server.send("GET /v1/health", headers, "").0;
    let open = Server::start(&scratch, &[]);
    assert_eq!([health(&open, "Host: 127.0.0.1:80"), health(&open, "Host: [::1]:80")], [200, 200]);
    assert_eq!(health(&open, "Host: elsewhere.invalid"), 403);
    assert_eq!(health(&open, "Host: localhost\r\nOrigin: http://elsewhere.invalid"), 403);
    assert!(scratch.fails(&["serve", "--listen", &open.address]).contains("cannot listen"));

    let guarded = Server::start(&scratch, &["--token", "0123456789abcdef"]);
    assert_eq!(health(&guarded, "Host: localhost"), 401);
    assert_eq!(health(&guarded, "Host: localhost\r\nAuthorization: Bearer 0123456789abcde"), 401);
    assert_eq!(health(&guarded, "Host: localhost\r\nAuthorization: Bearer 0123456789abcdeF"), 401);
    let from_afar = "Host: elsewhere.invalid\r\nAuthorization: Bearer 0123456789abcdef";
    assert_eq!(health(&guarded, from_afar), 200);
}

#[test]
fn other_users_are_answered_only_if_the_service_is_shared() {
    if !is_root() || !have("curl") {
        return;
    }
    let scratch = Scratch::default();
    let ask = |uid: u32, server: &Server, args: &[&str]| {
        let url = format!("http://{}/v1/health", server.address);
        let mut curl = Command::new("curl");
        curl.env_clear().uid(uid).args(["-q", "-s", "-w", " %{http_code}", &url]).args(args);
        succeed(curl.env("PATH", std::env::var_os("PATH").unwrap()))
    };
    let (owner, other, answered) = (0, 54321, r#"{"status":"ok"} 200"#);
    let own = Server::start(&scratch, &[]);
    assert_eq!(ask(owner, &own, &[]), answered);
    let refusal = ask(other, &own, &[]);
    assert!(refusal.ends_with(" 403") && refusal.contains("--all-users"), "{refusal}");
    assert_eq!(ask(other, &Server::start(&scratch, &["--all-users"]), &[]), answered);
    let guarded = Server::start(&scratch, &["--token", "0123456789abcdef"]);
    assert_eq!(ask(other, &guarded, &["--oauth2-bearer", "0123456789abcdef"]), answered);
}

#[test]
fn the_description_is_valid_openapi_and_names_real_paths() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, &[]);
    let (_, description) = server.get("/openapi.json");
    let paths = description["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 6);
    for (path, methods) in paths {
        for method in methods.as_object().unwrap().keys() {
            let line = format!("{} {path}", method.to_uppercase());
            assert!([200, 400].contains(&server.send(&line, "Host: localhost", "").0), "{line}");
        }
    }
    if have("openapi-spec-validator") {
        scratch.write("openapi.json", description.to_string());
        succeed(scratch.program("openapi-spec-validator").arg("openapi.json"));
    }
}

#[test]
fn a_request_picks_one_of_a_models_names() {
    let scratch = Scratch::default();
    let sample = ecost_tests::root().join("tests/samples/model-v3-names.json");
    scratch.write("m.json", std::fs::read(sample).unwrap());
    let server = Server::start(&scratch, &[]);
    let names = &server.get("/v1/models").1["models"][0]["names"];
    assert_eq!(*names, json!([{"solver": "cg"}, {"solver": "lu"}]));
    let (status, problem) = server.get("/v1/predict?model=m&at=n=1600");
    assert!(status >= 400 && problem.to_string().contains("may be: cg, lu"), "{problem}");
    let request = json!({"model": "m", "at": {"n": 1600, "solver": "lu"}});
    let answer = server.post("/v1/predict", &request).1;
    let seconds = number(&answer["predictions"][0]["seconds"]["estimate"]);
    assert!((seconds / 2560.0 - 1.0).abs() < 0.05, "{answer}");
}
