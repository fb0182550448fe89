//! The identity of a module, and the names of places in it.

use std::fs::File;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use ecost_profile::{Module, Site};
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::{Elf, note};
use memmap2::Mmap;
use sha2::{Digest, Sha256};

/// A function's addresses and its mangled name.
struct Function<'a> {
    start: u64,
    end: u64,
    name: &'a str,
}

/// An executable or library, as far as its file can still be read.
pub(super) struct Binary {
    pub(super) module: Module,
    path: PathBuf,
}

fn map(path: &Path) -> Option<Mmap> {
    let file = path.is_absolute().then(|| File::open(path).ok())??;
    // SAFETY: the file is only read, and programs and libraries are replaced, never rewritten.
    unsafe { Mmap::map(&file) }.ok()
}

fn build_id(bytes: &[u8]) -> Option<String> {
    let elf = Elf::parse(bytes).ok()?;
    let mut notes = elf.iter_note_headers(bytes).into_iter().flatten().map_while(Result::ok);
    let noted = notes.find(|note| note.n_type == note::NT_GNU_BUILD_ID && note.name == "GNU");
    Some(noted.map_or_else(|| hex(&Sha256::digest(bytes)[..20]), |note| hex(note.desc)))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Binary {
    pub(super) fn open(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let build_id = map(path).and_then(|bytes| build_id(&bytes)).unwrap_or_default();
        Self { module: Module { name, build_id }, path: path.to_owned() }
    }

    /// Fills in the function, file and line of each of `sites`, which are in this module.
    pub(super) fn name<'a>(&self, sites: impl Iterator<Item = &'a mut Site>) {
        let mut sites = sites.peekable();
        let Some(bytes) = sites.peek().and_then(|_| map(&self.path)) else { return };
        let Ok(elf) = Elf::parse(&bytes) else { return };
        let segments = elf.program_headers.iter().filter(|header| header.p_type == PT_LOAD);
        let base = segments.map(|segment| segment.p_vaddr & !0xfff).min().unwrap_or(0);
        let mut sections = elf.section_headers.iter().map(|s| elf.shdr_strtab.get_at(s.sh_name));
        let has_lines = sections.any(|name| name == Some(".debug_line"));
        let lines = has_lines.then(|| Loader::new(&self.path).ok()).flatten();
        let functions = functions(&elf);
        for site in sites {
            let address = base + site.offset;
            let before = &functions[..functions.partition_point(|f| f.start <= address)];
            let function = before.last().filter(|function| address < function.end);
            site.function = function.map(|function| demangled(function.name));
            if let Some(Ok(Some(place))) = lines.as_ref().map(|lines| lines.find_location(address))
            {
                (site.file, site.line) = (place.file.map(str::to_owned), place.line);
            }
        }
    }
}

/// The functions by address. Of several names for one, the shortest comes last.
fn functions<'a>(elf: &Elf<'a>) -> Vec<Function<'a>> {
    let mut functions = Vec::new();
    for (symbols, names) in [(&elf.syms, &elf.strtab), (&elf.dynsyms, &elf.dynstrtab)] {
        for symbol in symbols.iter().filter(|symbol| symbol.is_function() && symbol.st_size > 0) {
            let (start, end) = (symbol.st_value, symbol.st_value.saturating_add(symbol.st_size));
            let name = names.get_at(symbol.st_name).unwrap_or_default();
            functions.push(Function { start, end, name });
        }
    }
    functions.sort_by_key(|function| (function.start, std::cmp::Reverse(function.name.len())));
    functions
}

/// The demangler also reads bare types, and would call a C function `w` "wchar_t".
fn demangled(name: &str) -> String {
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    if is_mangled { addr2line::demangle_auto(name.into(), None).into() } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(["w", "_Z1wi"].map(super::demangled), ["w", "w(int)"]);
    }
}
