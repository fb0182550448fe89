//! Counts the messages of an MPI program, and tells its own work from the library's.
//!
//! Every MPI library exports each function as `PMPI_Name`, and its other names and language
//! bindings lead there, so nothing has to be relinked.

use alloc::collections::BTreeMap;
use core::ffi::{CStr, c_int};

use ecost_reuse::report::Kind;

use crate::dr::ffi::{self, Context};
use crate::dr::{self, File};
use crate::lock::Lock;
use crate::output::Output;

/// The programs that start ranks, by the start of their names.
const LAUNCHERS: [&str; 8] =
    ["mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "hydra_", "srun"];
/// The variables in which Open MPI, MPICH and PMIx give the rank.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "PMIX_RANK="];

/// How a function sends, with the positions of its arguments. A count's type follows the count.
#[derive(Clone, Copy)]
enum Sends {
    /// A message of a count in argument 1, to the rank in argument 3.
    Message,
    /// Nothing yet: the same arguments describe the request in argument 6.
    Prepared,
    /// The request in argument 0.
    Request,
    /// The requests that arguments 0 and 1 list.
    Requests,
    /// A collective without data of its own.
    Nothing,
    /// A collective of this count.
    Count(usize),
    /// A collective of the count in argument 1, or of that in 4 if it is in place.
    Gathered,
    /// A collective of the count in argument 1, unless it is in place.
    GatheredUneven,
    /// A collective of this count, unless the buffer before it is in place.
    Scattered(usize),
    /// A collective of a count for each rank of the communicator in argument 6.
    ToEach,
    /// A collective of an array of counts, a type and a communicator.
    Array(usize, usize, usize),
}

/// The functions that send. Each also stands for its `I` (immediate) and `_c` (large) variants.
const SENDERS: [(&str, Sends); 32] = [
    ("Send", Sends::Message),
    ("Bsend", Sends::Message),
    ("Rsend", Sends::Message),
    ("Ssend", Sends::Message),
    ("Sendrecv", Sends::Message),
    ("Sendrecv_replace", Sends::Message),
    ("Put", Sends::Message),
    ("Get", Sends::Message),
    ("Accumulate", Sends::Message),
    ("Send_init", Sends::Prepared),
    ("Bsend_init", Sends::Prepared),
    ("Rsend_init", Sends::Prepared),
    ("Ssend_init", Sends::Prepared),
    ("Start", Sends::Request),
    ("Startall", Sends::Requests),
    ("Barrier", Sends::Nothing),
    ("Alltoallw", Sends::Nothing),
    ("Bcast", Sends::Count(1)),
    ("Reduce", Sends::Count(2)),
    ("Allreduce", Sends::Count(2)),
    ("Scan", Sends::Count(2)),
    ("Exscan", Sends::Count(2)),
    ("Reduce_scatter_block", Sends::Count(2)),
    ("Gather", Sends::Gathered),
    ("Allgather", Sends::Gathered),
    ("Gatherv", Sends::GatheredUneven),
    ("Allgatherv", Sends::GatheredUneven),
    ("Scatter", Sends::Scattered(4)),
    ("Scatterv", Sends::Scattered(5)),
    ("Alltoall", Sends::ToEach),
    ("Alltoallv", Sends::Array(1, 3, 8)),
    ("Reduce_scatter", Sends::Array(2, 3, 5)),
];
/// Added to a position in [`SENDERS`] for a variant with 64-bit counts.
const LARGE: u32 = 1 << 8;
/// Stands for any other function.
const SILENT: u32 = LARGE - 1;

#[derive(Default)]
struct Library {
    start: usize,
    /// For each function's address, its position in [`SENDERS`].
    functions: BTreeMap<usize, u32>,
    type_size: usize,
    comm_size: usize,
    /// Whether handles are pointers, as in Open MPI, rather than ints, as in MPICH.
    has_pointer_handles: bool,
}

static LIBRARY: Lock<Library> = Lock::new();

pub fn start() {
    LIBRARY.set(Library::default());
}

/// Whether this program only starts ranks.
pub fn is_launcher() -> bool {
    LAUNCHERS.iter().any(|name| dr::program_name().starts_with(name.as_bytes()))
}

/// The rank that the launcher gave this process.
pub fn rank() -> Option<u64> {
    let environment = File::open(c"/proc/self/environ", ffi::FILE_READ)?.read_all();
    environment.split(|&byte| byte == 0).find_map(|entry| {
        let value = RANK_VARIABLES.iter().find_map(|name| entry.strip_prefix(name.as_bytes()))?;
        str::from_utf8(value).ok()?.parse().ok()
    })
}

/// The code of the function exported as `name`, if it is one of the C binding.
fn code_of(name: &str) -> Option<u32> {
    let name = name.strip_prefix("PMPI_")?;
    if !name.bytes().any(|byte| byte.is_ascii_lowercase()) || name.ends_with("_f") {
        return None;
    }
    let (name, size) = name.strip_suffix("_c").map_or((name, 0), |name| (name, LARGE));
    let is_named = |sender: &str| {
        name == sender || name.strip_prefix('I').is_some_and(|n| n.eq_ignore_ascii_case(sender))
    };
    Some(
        SENDERS.iter().position(|(sender, _)| is_named(sender)).map_or(SILENT, |n| n as u32 + size),
    )
}

/// Takes note of the functions in `module`, if it is an MPI library.
pub fn find_functions(module: &ffi::Module) {
    // SAFETY: a module's start is its handle, and the names are C strings.
    let address = |name: &CStr| unsafe { ffi::dr_get_proc_address(module.start, name.as_ptr()) };
    let (type_size, comm_size) = (address(c"PMPI_Type_size"), address(c"PMPI_Comm_size"));
    let inside = module.start..module.end;
    if !inside.contains(&type_size) || !inside.contains(&comm_size) {
        return;
    }
    let mut functions = BTreeMap::new();
    // SAFETY: each export is read before the next is asked for, and the iterator is stopped once.
    unsafe {
        let Some(exports) = ffi::dr_symbol_export_iterator_start(module.start) else { return };
        while ffi::dr_symbol_export_iterator_hasnext(exports) {
            let export = &*ffi::dr_symbol_export_iterator_next(exports);
            if let Some(code) = CStr::from_ptr(export.name).to_str().ok().and_then(code_of) {
                functions.insert(export.address, code);
            }
        }
        ffi::dr_symbol_export_iterator_stop(exports);
    }
    let has_pointer_handles = address(c"ompi_mpi_comm_world") != 0;
    LIBRARY.set(Library {
        start: module.start,
        functions,
        type_size,
        comm_size,
        has_pointer_handles,
    });
}

pub fn forget_functions(module: &ffi::Module) {
    if LIBRARY.with(|library| library.start == module.start) {
        start();
    }
}

/// The code for [`Traffic::count_call`], if an MPI function starts at `pc`.
pub fn function_at(pc: usize) -> Option<u32> {
    LIBRARY.with(|library| library.functions.get(&pc).copied())
}

/// The arguments of a call that is about to run.
struct Call {
    context: Context,
    machine: ffi::Machine,
    is_large: bool,
}

impl Call {
    fn on_stack(&self, word: usize) -> u64 {
        dr::read_number(ffi::reg_get_value(ffi::RSP, &self.machine) + 8 * word as u64, 8)
    }

    fn argument(&self, number: usize) -> u64 {
        match [ffi::RDI, ffi::RSI, ffi::RDX, ffi::RCX, ffi::R8, ffi::R9].get(number) {
            Some(&register) => ffi::reg_get_value(register, &self.machine),
            None => self.on_stack(number - 5),
        }
    }

    /// Whether the buffer in an argument is `MPI_IN_PLACE`: 1 in Open MPI, and -1 in MPICH.
    fn is_in_place(&self, number: usize) -> bool {
        matches!(self.argument(number) as i64, 1 | -1)
    }

    /// Asks the library itself for the size of the type or communicator in an argument.
    fn size(&self, function: fn(&mut Library) -> usize, number: usize) -> u64 {
        let (address, mut size) = (LIBRARY.with(function), 0);
        // SAFETY: both functions take a handle and a pointer to an int, and only read the object
        // that the program is itself passing. They run with the program's thread-local storage.
        unsafe {
            let function: extern "C" fn(u64, &mut c_int) -> c_int = core::mem::transmute(address);
            ffi::dr_switch_to_app_state(self.context);
            function(self.argument(number), &mut size);
            ffi::dr_switch_to_dr_state(self.context);
        }
        size.max(0) as u64
    }

    fn ranks(&self, communicator: usize) -> u64 {
        self.size(|library| library.comm_size, communicator)
    }

    /// The bytes in `count` elements of the type in argument `kind`.
    fn elements(&self, count: u64, kind: usize) -> u64 {
        match if self.is_large { count as i64 } else { (count as i32).into() } {
            ..=0 => 0,
            count => count as u64 * self.size(|library| library.type_size, kind),
        }
    }

    /// The bytes that the count in an argument, and the type after it, describe.
    fn bytes(&self, count: usize) -> u64 {
        self.elements(self.argument(count), count + 1)
    }

    /// The bytes in a message, unless it goes to `MPI_PROC_NULL`, which is negative.
    fn message(&self) -> Option<u64> {
        (self.argument(3) as i32 >= 0).then(|| self.bytes(1))
    }

    fn array(&self, counts: usize, kind: usize, communicator: usize) -> u64 {
        let (array, width) = (self.argument(counts), if self.is_large { 8 } else { 4 });
        let count = |rank: u64| dr::read_number(array + rank * width, width as usize);
        self.elements((0..self.ranks(communicator)).map(count).sum(), kind)
    }
}

/// What one thread sent.
#[derive(Default)]
pub struct Traffic {
    is_used: bool,
    /// Calls and bytes.
    messages: [u64; 2],
    collectives: [u64; 2],
    /// The size of the message of each persistent request, by the request's address.
    prepared: BTreeMap<u64, u64>,
}

impl Traffic {
    /// Counts the call that is about to run, and gives the address that it returns to.
    pub fn count_call(&mut self, context: Context, code: u32) -> usize {
        let machine = dr::registers(context, ffi::MC_INTEGER_AND_CONTROL);
        let call = Call { context, machine, is_large: code >= LARGE };
        self.is_used = true;
        if let Some(&(_, sends)) = SENDERS.get((code % LARGE) as usize) {
            self.add(sends, &call);
        }
        call.on_stack(0) as usize
    }

    fn add(&mut self, sends: Sends, call: &Call) {
        let bytes = match sends {
            Sends::Message => return self.send(call.message()),
            Sends::Prepared => {
                return self.prepared.extend(call.message().map(|bytes| (call.argument(6), bytes)));
            }
            Sends::Request => return self.send(self.prepared.get(&call.argument(0)).copied()),
            Sends::Requests => return self.start_all(call),
            Sends::Count(count) => call.bytes(count),
            Sends::Gathered => call.bytes(if call.is_in_place(0) { 4 } else { 1 }),
            Sends::GatheredUneven if !call.is_in_place(0) => call.bytes(1),
            Sends::Scattered(count) if !call.is_in_place(count - 1) => call.bytes(count),
            Sends::ToEach => call.bytes(4) * call.ranks(6),
            Sends::Array(1, ..) if call.is_in_place(0) => call.array(5, 7, 8),
            Sends::Array(counts, kind, communicator) => call.array(counts, kind, communicator),
            Sends::Nothing | Sends::GatheredUneven | Sends::Scattered(_) => 0,
        };
        self.collectives = [self.collectives[0] + 1, self.collectives[1] + bytes];
    }

    fn send(&mut self, message: Option<u64>) {
        if let Some(bytes) = message {
            self.messages = [self.messages[0] + 1, self.messages[1] + bytes];
        }
    }

    fn start_all(&mut self, call: &Call) {
        let width = if LIBRARY.with(|library| library.has_pointer_handles) { 8 } else { 4 };
        for number in 0..u64::from(call.argument(0) as u32) {
            self.send(self.prepared.get(&(call.argument(1) + number * width)).copied());
        }
    }

    /// Reports and clears the totals.
    pub fn report(&mut self, output: &mut Output) {
        if self.is_used {
            let totals = [&mut self.messages, &mut self.collectives].map(core::mem::take);
            output.record(Kind::Mpi, totals.as_flattened());
        }
    }
}
