//! Reasons for doubt: a text for people, and a stable code for programs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The kind of a warning. The names in JSON never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    /// A run was disturbed or incomplete.
    Measurement,
    /// The program failed at a size, and no larger one worked.
    Failure,
    /// The size needs more memory than the measuring machine had free.
    OutOfMemory,
    /// Too few sizes were measured to check a formula.
    FewSizes,
    /// Two parameters only changed together.
    ParametersInStep,
    /// A parameter did not change the work.
    NoEffect,
    /// The work grows exponentially.
    Exponential,
    /// The work follows no one law.
    ChangeOfLaw,
    /// The interval of time is wide.
    UncertainTime,
    /// The interval of memory is wide.
    UncertainMemory,
    /// The timed runs are missing, too short, or at odds with the trace.
    PoorTimings,
    /// A working set is right at a cache's size.
    CacheBoundary,
    /// The instrumented sizes had too little data.
    LittleData,
    /// The samples of the input may be too small to fill a buffer.
    SmallSamples,
    /// The threads or ranks were not measured as they will run.
    Workers,
    /// A model without a trace was asked about another machine.
    OtherMachine,
    /// The size is very far from those measured.
    VeryFar,
    /// The request allows for a Java heap that follows the memory limit.
    JavaHeap,
    /// The GrADS formula was asked for.
    Grads,
    /// No request can be made.
    NoRequest,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One warning.
pub type Warning = (Code, String);

/// Warnings, which stand in JSON as two lists side by side.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warnings {
    /// Reasons for doubt, each with what to do about it.
    #[serde(rename = "warnings", default)]
    texts: Vec<String>,
    /// The code of each warning.
    #[serde(rename = "warning_codes", default)]
    codes: Vec<Code>,
}

impl Warnings {
    /// The texts.
    pub fn texts(&self) -> &Vec<String> {
        &self.texts
    }

    /// The texts, to be redacted.
    pub fn texts_mut(&mut self) -> &mut [String] {
        &mut self.texts
    }

    /// Each warning. Models before version 3 have no codes.
    pub fn iter(&self) -> impl Iterator<Item = Warning> {
        let codes = self.codes.iter().copied().chain(std::iter::repeat(Code::Measurement));
        codes.zip(self.texts.iter().cloned())
    }

    /// Each warning as users are shown it: its text, and its code in brackets.
    pub fn coded(&self) -> Vec<String> {
        self.iter().map(|(code, text)| format!("{text} [{code}]")).collect()
    }
}

impl Extend<Warning> for Warnings {
    fn extend<I: IntoIterator<Item = Warning>>(&mut self, warnings: I) {
        self.codes.resize(self.texts.len(), Code::Measurement);
        for (code, text) in warnings {
            if !self.texts.contains(&text) {
                self.codes.push(code);
                self.texts.push(text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_stay_beside_their_texts_in_a_file_that_had_none() {
        let mut warnings: Warnings = serde_json::from_str(r#"{"warnings": ["old"]}"#).unwrap();
        warnings.extend([(Code::VeryFar, "far".to_owned()), (Code::VeryFar, "far".to_owned())]);
        assert_eq!(
            serde_json::to_string(&warnings).unwrap(),
            r#"{"warnings":["old","far"],"warning_codes":["measurement","very-far"]}"#
        );
        assert_eq!(Code::VeryFar.to_string(), "very-far");
    }
}
