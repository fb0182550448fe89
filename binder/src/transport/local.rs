//! This host: agents are child processes, and files need none.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ecost_units::Result;

use super::files::Store;
use super::link::{Dialer, Link};
use super::{Remote, Transport};

pub(super) struct Local;

pub(crate) fn dialer(program: &Path, patience: Duration) -> Dialer {
    Dialer::new(vec![program.to_string_lossy().into_owned(), "supervise".to_owned()], patience)
}

impl Transport for Local {
    fn remote(&self) -> Option<Remote<'_>> {
        None
    }

    fn connect(
        &self,
        program: &Path,
        _: &dyn Fn() -> String,
        patience: Duration,
    ) -> Result<(Dialer, Option<Link>, PathBuf)> {
        Ok((dialer(program, patience), None, program.to_owned()))
    }

    fn store(&self, _: &Dialer, _: Option<Link>) -> Store {
        Store::local()
    }
}
