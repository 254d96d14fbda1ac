//! Says what Python is doing in this thread, if the rank is a Python program. `protocol/python.rs` has the format.

mod layout;
mod objects;

use std::ffi::{CStr, c_int};
use std::io::Write;
use std::ops::Range;
use std::sync::OnceLock;

use crate::protocol::containers::Text;
use crate::protocol::python::{EXCEPTION, FRAME, RAISED_IN, TEST, own_frame};
use crate::state::LOCAL;
use crate::symbol_lookup;
use crate::sys::{self, Word, invoke, invoke_wide};
use layout::Layout;
use objects::{Objects, Place};

/// How many frames are told of a stack, and of a traceback.
const MAX_FRAMES: usize = 64;
const MAX_RAISED_IN: usize = 24;

static PYTHON: OnceLock<Python> = OnceLock::new();

type Sink<'a> = &'a mut dyn FnMut(&[u8]);

/// A CPython whose layout is known.
pub struct Python {
    layout: &'static Layout,
    addresses: Range<Word>,
    // Its functions.
    is_initialized: Word,
    this_thread: Word,
    line_of: Word,
    add_audit_hook: Word,
    // Its objects.
    code_type: Word,
    string_type: Word,
    none: Word,
}

/// Looks for a Python in this process.
pub fn introduce(caller: Word) -> Option<()> {
    let symbol = |name: &CStr| symbol_lookup::find_global(name, caller);
    // SAFETY: it takes nothing, and returns a C string.
    let version = unsafe { sys::bytes(invoke_wide(symbol(c"Py_GetVersion")?, [])) };
    let Some(layout) = std::str::from_utf8(version).ok().and_then(layout::of) else {
        let number = version.split(|byte| b"(|".contains(byte)).next()?.trim_ascii();
        return LOCAL
            .with(|local| local.lock(|it| it.shared.identity.unread_python = Text::head(number)));
    };
    let line_of = symbol(c"PyCode_Addr2Line")?;
    let python = Python {
        layout,
        addresses: symbol_lookup::object_at(line_of)?.addresses,
        is_initialized: symbol(c"Py_IsInitialized")?,
        this_thread: symbol(c"PyGILState_GetThisThreadState")?,
        line_of,
        add_audit_hook: symbol(c"PySys_AddAuditHook")?,
        code_type: symbol(c"PyCode_Type")?,
        string_type: symbol(c"PyUnicode_Type")?,
        none: symbol(c"_Py_NoneStruct")?,
    };
    // SAFETY: neither needs the GIL. Python makes the pending call once its main thread has that.
    unsafe {
        if invoke(PYTHON.get_or_init(|| python).is_initialized, []) != 0 {
            invoke(symbol(c"Py_AddPendingCall")?, [watch_for_uncaught as *const () as Word, 0]);
        }
    }
    Some(())
}

extern "C" fn watch_for_uncaught(_: Word) -> c_int {
    // SAFETY: a hook with no data, under the GIL.
    PYTHON
        .get()
        .map_or(0, |it| unsafe { invoke(it.add_audit_hook, [on_event as *const () as Word, 0]) })
}

/// An uncaught exception is gone by the time that the rank hangs in its clean-up.
extern "C" fn on_event(event: Word, arguments: Word, _: Word) -> c_int {
    /// The event's arguments are the hook, the exception's type, the exception and its traceback.
    const VALUE: usize = 2;
    // SAFETY: a C string.
    if unsafe { sys::bytes(event) } == b"sys.excepthook"
        && let Some(objects) = objects(false)
        && let Some(exception) = objects.item(arguments, VALUE)
    {
        let mut items = Vec::new();
        write_exception(objects, exception, &mut |bytes| items.extend_from_slice(bytes));
        LOCAL.with(|local| local.lock(|recorder| recorder.shared.uncaught = Text::head(&items)));
    }
    0
}

fn objects(is_interrupted: bool) -> Option<Objects> {
    PYTHON.get().map(|python| Objects { python, is_interrupted })
}

pub fn is_in_interpreter(address: Word) -> bool {
    PYTHON.get().is_some_and(|python| python.addresses.contains(&address))
}

/// Writes the user's frame, after the one that it has called.
pub fn write_origin(sink: Sink) -> Option<()> {
    let objects = objects(false)?;
    let own = own_frame(objects.stack().map(|place| objects.owner(place)))?;
    let places = objects.stack().take(own + 1).skip(own.saturating_sub(1));
    places.for_each(|place| write_frame(objects, FRAME, place, sink));
    Some(())
}

/// Writes the running test, the exception that is being handled, and the stack. A signal handler may call this.
pub fn write_state(sink: Sink) -> Option<()> {
    let objects = objects(true)?;
    // SAFETY: a C string, and then null or another.
    let test = unsafe { sys::bytes(sys::getenv(c"PYTEST_CURRENT_TEST".as_ptr())) };
    if !test.is_empty() {
        write_item(TEST, &[&test[..test.len().min(400)]], sink);
    }
    objects.handled().into_iter().for_each(|exception| write_exception(objects, exception, sink));
    objects.stack().take(MAX_FRAMES).for_each(|place| write_frame(objects, FRAME, place, sink));
    Some(())
}

fn write_exception(objects: Objects, exception: Word, sink: Sink) {
    let [name, message] = [objects.type_name(exception), objects.message(exception)]
        .map(|it| it.unwrap_or(Text::EMPTY));
    write_item(EXCEPTION, &[name.as_bytes(), message.as_bytes()], sink);
    let (mut innermost, mut count) = ([Place::default(); MAX_RAISED_IN], 0);
    for place in objects.traceback(exception) {
        innermost.rotate_right(1);
        (innermost[0], count) = (place, count + 1);
    }
    innermost
        .into_iter()
        .take(count)
        .for_each(|place| write_frame(objects, RAISED_IN, place, sink));
}

fn write_frame(objects: Objects, kind: u8, place: Place, sink: Sink) {
    let mut line = [0; 10];
    let _ = write!(&mut line[..], "{}", objects.line(place));
    write_item(
        kind,
        &[&line, objects.function(place).as_bytes(), objects.file(place).as_bytes()],
        sink,
    );
}

/// Writes each field up to its first NUL.
fn write_item(kind: u8, fields: &[&[u8]], sink: Sink) {
    sink(&[kind]);
    for field in fields {
        sink(field.split(|&byte| byte == 0).next().unwrap_or_default());
        sink(&[0]);
    }
}
