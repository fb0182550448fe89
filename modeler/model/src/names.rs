//! Parameters that are names, such as `solver=cg`. Each combination has a model of its own.

use std::slice;

use ecost_units::{Error, Point, Result, text};

use crate::Model;

impl Model {
    /// One model for all of `models`, which must not be empty, and for the names that `failed`.
    pub fn joined(mut models: Vec<Self>, failed: Vec<Point>) -> Self {
        if models.len() == 1 && failed.is_empty() {
            return models.remove(0);
        }
        let Self { command, parameters, templates, target, machine, .. } = &models[0];
        Self {
            command: command.clone(),
            parameters: parameters.clone(),
            templates: templates.clone(),
            target: target.clone(),
            machine: machine.clone(),
            by_name: models,
            failed,
            ..Self::default()
        }
    }

    /// The model of each combination of names, or else this one alone.
    pub fn each(&self) -> &[Self] {
        if self.by_name.is_empty() { slice::from_ref(self) } else { &self.by_name }
    }

    /// [`Self::each`], to be changed.
    pub fn each_mut(&mut self) -> &mut [Self] {
        if self.by_name.is_empty() { slice::from_mut(self) } else { &mut self.by_name }
    }

    /// Whether `parameter` takes a name.
    pub fn is_named(&self, parameter: &str) -> bool {
        self.each()[0].names.has(parameter)
    }

    /// The models that have the names in `at`, of which there is at least one.
    pub fn matching(&self, at: &Point) -> Result<Vec<&Self>> {
        for (parameter, value) in at.texts() {
            self.check(parameter, &value, at.name(parameter).is_some())?;
        }
        let found: Vec<_> = self.each().iter().filter(|m| m.names.agrees_with(at)).collect();
        if found.is_empty() {
            let (names, known) = (at.names(), self.each().iter().map(|m| m.names.to_string()));
            let why = match self.failed.iter().any(|failed| failed.agrees_with(at)) {
                true => "its measurements failed",
                false => "it was not measured",
            };
            return Err(Error::new(
                format!("there is no model for {names}: {why}"),
                format!("measure it, or use one of: {}", known.collect::<Vec<_>>().join("; ")),
            ));
        }
        Ok(found)
    }

    /// The one model for the names in `at`. A parameter that only ever had one may be left out.
    pub fn select(&self, at: &Point) -> Result<&Self> {
        let first = self.matching(at)?[0];
        let is_open = |(parameter, name): &(&str, &str)| {
            let mut rivals = self.combinations().filter(|names| names.agrees_with(at));
            rivals.any(|names| names.name(parameter) != Some(name))
        };
        match first.names.iter_names().find(is_open) {
            None => Ok(first),
            Some((parameter, name)) => Err(Error::new(
                format!(
                    "`{parameter}` has no value, and may be: {}",
                    self.known(parameter).join(", ")
                ),
                format!("give one, as in --at {parameter}={name}"),
            )),
        }
    }

    /// [`Self::select`], to be changed.
    pub fn select_mut(&mut self, at: &Point) -> Result<&mut Self> {
        let names = self.select(at)?.names.clone();
        Ok(self.each_mut().iter_mut().find(|model| model.names == names).expect("it was selected"))
    }

    fn combinations(&self) -> impl Iterator<Item = &Point> {
        self.each().iter().map(|model| &model.names).chain(&self.failed)
    }

    fn known(&self, parameter: &str) -> Vec<&str> {
        let mut known: Vec<_> = self.combinations().filter_map(|at| at.name(parameter)).collect();
        known.sort_unstable();
        known.dedup();
        known
    }

    /// Refuses an unknown name, and a value of the wrong kind.
    fn check(&self, parameter: &str, value: &str, is_name: bool) -> Result<()> {
        let known = self.known(parameter);
        if known.contains(&value) || known.is_empty() && !is_name {
            Ok(())
        } else if !known.is_empty() {
            let remedy = format!("use one of: {}", known.join(", "));
            Err(Error::new(format!("unknown {parameter} `{value}`"), remedy))
        } else if self.parameters.iter().any(|number| number == parameter) {
            let remedy = format!("give `{parameter}` a value such as 2000, 0.5 or 1e6");
            Err(Error::new(format!("`{value}` is not a number"), remedy))
        } else {
            let all = [self.parameters.clone(), self.each()[0].names.parameters()].concat();
            Err(text::unknown("parameter", parameter, all.iter().map(String::as_str)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_leave_no_doubt_select_a_model() {
        let named = |names: &str| Model {
            names: names.parse().unwrap(),
            parameters: vec!["m".to_owned()],
            ..Model::default()
        };
        let models = ["p=ilu,s=cg", "p=none,s=cg", "p=none,s=lu", "p=none,s=qr"].map(named);
        let model = Model::joined(models.into(), vec!["p=ilu,s=lu".parse().unwrap()]);
        for (at, expected) in [
            ("m=1,p=none,s=cg", "p=none,s=cg"),
            ("s=qr", "p=none,s=qr"),
            ("s=cg", "`p` has no value, and may be: ilu, none"),
            ("s=lu", "`p` has no value, and may be: ilu, none"),
            ("s=lu,p=ilu", "there is no model for p=ilu,s=lu: its measurements failed"),
            ("s=qr,p=ilu", "there is no model for p=ilu,s=qr: it was not measured"),
            ("s=gmres", "unknown s `gmres`"),
            ("s=1", "unknown s `1`"),
            ("m=abc", "`abc` is not a number"),
            ("t=cg", "unknown parameter `t`"),
        ] {
            let found = model.select(&at.parse().unwrap());
            let said = found.map_or_else(|e| e.cause().to_owned(), |m| m.names.to_string());
            assert_eq!(said, expected);
        }
        assert_eq!(model.matching(&"s=cg".parse().unwrap()).unwrap().len(), 2);
    }
}
