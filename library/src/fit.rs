//! From measurements to a model.

use std::path::PathBuf;

use ecost_interop::import::{self, Importer, Selection};
use ecost_model::Model;
use ecost_profile::Profile;
use ecost_units::stored::{self, Stored};
use ecost_units::{Point, Result};

use crate::files;

/// The model of a profile, which holds one for each combination of names. A combination that gives
/// none is warned of and listed in [`Model::failed`], unless all fail.
pub fn fit(profile: &Profile) -> Result<Model> {
    fit_each(profile, profile.names().into_iter().map(|names| (names, Ok(()))).collect())
}

/// [`fit`] for these combinations, each with how its measuring ended.
pub(crate) fn fit_each(profile: &Profile, endings: Vec<(Point, Result<()>)>) -> Result<Model> {
    let (mut models, mut failures) = (Vec::new(), Vec::new());
    for (names, ending) in endings {
        if names.is_empty() {
            return ending.and_then(|()| fit_one(profile));
        }
        match ending.and_then(|()| fit_one(&profile.of(&names))) {
            Ok(model) => models.push(Model { names, ..model }),
            Err(error) => failures.push((error.context(format!("no model for {names}")), names)),
        }
    }
    let fatal = if models.is_empty() { failures.pop() } else { None };
    failures.iter().for_each(|(error, _)| log::warn!("{error}"));
    match fatal {
        Some((error, _)) => Err(error),
        None => Ok(Model::joined(models, failures.into_iter().map(|(_, names)| names).collect())),
    }
}

/// A model with its time model fitted to the timed runs. Where ecost chose the sizes, a trace that
/// the native runs contradict is left out: no counts are better than wrong ones.
fn fit_one(profile: &Profile) -> Result<Model> {
    let mut model = ecost_modeler::fit(profile)?;
    model.calibration = ecost_predictor::calibrate(&model);
    if model.target.is_some() && ecost_predictor::contradicts_trace(&model) {
        log::info!("the native runs contradict the trace, so there are no counts or misses");
        let mut untraced = profile.clone();
        untraced.runs.iter_mut().for_each(|run| run.trace = None);
        return ecost_modeler::fit(&untraced);
    }
    Ok(model)
}

/// The profiles and other tools' measurements in `paths`, as one profile. `remarks` gets, for each
/// file, what was left out or guessed.
pub fn import(
    paths: &[PathBuf],
    selection: Selection,
    remarks: &mut Vec<Vec<String>>,
) -> Result<Profile> {
    let mut importer = Importer::new(selection);
    let (mut profiles, mut imported) = (Vec::new(), Vec::new());
    for path in paths {
        files::read_with(path, |text| {
            if is_stored(text) {
                profiles.push((path, ecost_profile::redact::profile(Profile::from_json(text)?)));
                return Ok(());
            }
            imported.push(path);
            importer.add(text, &path.to_string_lossy())
        })?;
        remarks.push(importer.take_remarks());
    }
    if let Some(path) = imported.first() {
        let others = if imported.len() > 1 { " and the other files" } else { "" };
        let blame =
            |error: ecost_units::Error| error.in_file(format!("{}{others}", path.display()));
        profiles.push((path, importer.finish().map_err(blame)?));
    }
    let mut profiles = profiles.into_iter();
    let first = profiles.next().map(|(_, profile)| profile).unwrap_or_default();
    profiles.try_fold(first, |all, (path, next)| {
        import::merge(all, next).map_err(|error| error.in_file(path))
    })
}

/// Whether ecost wrote `text`. It puts the format first, so even a damaged file is known.
fn is_stored(text: &str) -> bool {
    text.lines().take(2).any(|line| line.trim_start().starts_with(r#""format": "ecost-"#))
        || matches!(stored::format_of(text), Ok(Some(_)))
}
