//! The Standard Workload Format: a job to a line, in 18 numbers, with -1 for what is unknown.

use ecost_scheduler::queue::{Job, Request};
use ecost_units::{Error, Result, Seconds};

use super::{Log, MOST_SECONDS};

const FIELDS: usize = 18;
const REMEDY: &str = "a job in the Standard Workload Format is 18 numbers: mend or remove the line";

// Fields, numbered from 1 as in the format's definition.
const SUBMIT: usize = 2;
const WAIT: usize = 3;
const CORES_GIVEN: usize = 5;
const CORES_ASKED: usize = 8;
const LIMIT: usize = 9;
const QUEUE: usize = 15;
const PARTITION: usize = 16;

pub(super) fn parse(text: &str) -> Result<Log> {
    let mut log = Log::default();
    for (line, number) in text.lines().zip(1..) {
        let cells = line.split(|c: char| c.is_whitespace() || ",;|\"".contains(c));
        let fields: Vec<&str> = cells.filter(|field| !field.is_empty()).collect();
        let comment = line.trim_start_matches([' ', '\t', '"']).starts_with([';', '#']);
        let Some(first) = fields.first().filter(|_| !comment) else { continue };
        let title = log.jobs.len() + log.skipped == 0 && first.parse::<f64>().is_err();
        if !title {
            log.push(job(&fields).map_err(|error| error.at_line(number))?);
        }
    }
    Ok(log)
}

fn job(fields: &[&str]) -> Result<Option<Job>> {
    if fields.len() != FIELDS {
        return Err(Error::new(format!("the line has {} fields", fields.len()), REMEDY));
    }
    let known = |field: usize| {
        let text = fields[field - 1];
        match text.parse::<f64>() {
            Ok(value) if value.abs() <= MOST_SECONDS => Ok((value >= 0.0).then_some(value)),
            _ => Err(Error::new(format!("field {field}, `{text}`, is no number in range"), REMEDY)),
        }
    };
    let positive = |field| known(field).map(|value| value.filter(|value| *value > 0.0));
    let request = Request {
        cores: positive(CORES_ASKED)?.or(positive(CORES_GIVEN)?).map(|cores| cores.ceil() as u32),
        limit: positive(LIMIT)?.map(Seconds),
        partition: known(QUEUE)?.or(known(PARTITION)?).map(|number| number.to_string()),
    };
    Ok(known(SUBMIT)?.zip(known(WAIT)?).map(|(submit, wait)| Job {
        id: fields[0].to_owned(),
        submit: Seconds(submit),
        wait: Some(Seconds(wait)),
        request,
    }))
}
