//! The counters that a Java virtual machine shares, and a process's memory maps.
#![no_main]

#[allow(dead_code)]
#[path = "../../profiler/src/process/jvm.rs"]
mod jvm;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let maps = String::from_utf8_lossy(data);
    assert!(jvm::Jvm::in_maps(&maps).is_none() || maps.contains("/libjvm.so"));

    let file = tempfile::NamedTempFile::with_prefix("hsperfdata_").unwrap();
    std::fs::write(&file, data).unwrap();
    let found = jvm::Jvm::in_maps(&format!("/libjvm.so\n{}", file.path().display())).unwrap();
    assert!(found.heap().is_none() || data.starts_with(&[0xCA, 0xFE, 0xC0, 0xC0]));
});
