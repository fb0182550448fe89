//! Predictions from stored profiles, against the real runs that were stored with them.

use ecost_tests::{Scratch, root};
use serde_json::Value;

/// Each profile, and the factors by which its time and its memory may be off. They are the present
/// errors with a little room: lower them when the models improve.
const CASES: [(&str, f64, f64); 5] = [
    ("nbody", 1.06, 1.17),
    ("sort", 1.11, 1.04),
    ("floyd", 1.16, 2.55),
    ("dict", 2.03, 3.38),
    ("awk", 70.0, 2.98),
];

#[test]
fn the_largest_run_is_predicted_from_the_others_as_well_as_ever() {
    for (name, time_factor, memory_factor) in CASES {
        let path = root().join(format!("tests/samples/accuracy/{name}.json"));
        let mut profile: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let real = profile["runs"].as_array_mut().unwrap().pop().unwrap();
        let scratch = Scratch::default();
        scratch.write("p.json", profile.to_string());
        scratch.ok(&["fit", "p.json", "-o", "m.json"]);
        let model = ecost::files::load_model(&scratch.path("m.json")).unwrap();
        let at = format!("n={}", real["at"]["n"]).parse().unwrap();
        let predicted = ecost::predict(&model, &at, model.machine.as_ref().unwrap()).unwrap();
        for (interval, truth, factor, doubt) in [
            (predicted.seconds, &real["native"]["wall"]["min"], time_factor, "time"),
            (predicted.peak_bytes.unwrap(), &real["native"]["peak"], memory_factor, "memory"),
        ] {
            let ratio = interval.estimate / truth.as_f64().unwrap();
            assert!(ratio.max(1.0 / ratio) <= factor, "{name}: {doubt} is {ratio} times the truth");
            let code = format!("uncertain-{doubt}");
            let is_warned = predicted.warnings.iter().any(|(given, _)| given.to_string() == code);
            assert!(is_warned || (0.5..2.0).contains(&ratio), "{name}: no warning of {doubt}");
        }
    }
}
