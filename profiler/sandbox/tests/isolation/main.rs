//! Runs shell scripts as trials, for each kind of user and system, on folders made for the test.

#[cfg(target_os = "linux")]
mod cases;
#[cfg(target_os = "linux")]
mod fixture;
#[cfg(target_os = "linux")]
mod roles;

fn main() {
    #[cfg(target_os = "linux")]
    match std::env::args().nth(1).as_deref() {
        Some("--as-ecost") => roles::ecost(),
        Some("--as-keeper") => roles::keeper(),
        _ => libtest_mimic::run(&libtest_mimic::Arguments::from_args(), cases::all()).exit(),
    }
}
