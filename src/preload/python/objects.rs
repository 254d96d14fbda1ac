//! Reads the calling thread's frames and exceptions from the interpreter's memory.
//!
//! Python's own functions for that need the GIL, which bindings give up for most calls and the recorder must never
//! take. A thread's own frames can't change while it reads them, whoever has the GIL.

use std::iter::successors;

use super::Python;
use super::layout::{self, Instruction};
use crate::protocol::containers::Text;
use crate::protocol::python::Owner;
use crate::sys::{self, Word, invoke, invoke_wide};

/// The most that is read of a string, and of a chain of pointers.
const MAX_TEXT: usize = 400;
const MAX_DEPTH: usize = 1000;

pub type Words = Text<MAX_TEXT>;

#[derive(Clone, Copy)]
pub struct Objects {
    pub python: &'static Python,
    /// Whether a signal may have caught the interpreter in the middle of a change, so that no pointer is trusted.
    pub is_interrupted: bool,
}

/// A code object, and an offset in its instructions.
#[derive(Clone, Copy, Default)]
pub struct Place {
    code: Word,
    instruction: i32,
}

impl Objects {
    fn copy(self, address: Word, into: &mut [u8]) -> Option<()> {
        if self.is_interrupted {
            return sys::read_own_memory(address, into);
        }
        // SAFETY: a part of a live object, by the layout of this version.
        unsafe { into.as_mut_ptr().copy_from(address as *const u8, into.len()) };
        Some(())
    }

    fn field<const N: usize>(self, object: Word, offset: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.copy(object.wrapping_add(offset), &mut bytes).map(|()| bytes)
    }

    fn int(self, object: Word, offset: usize) -> Option<i32> {
        self.field(object, offset).map(i32::from_ne_bytes)
    }

    /// A pointer or a length, unless it is 0 or `None`.
    fn word(self, object: Word, offset: usize) -> Option<Word> {
        let word = Word::from_ne_bytes(self.field(object, offset)?);
        (word != 0 && word != self.python.none).then_some(word)
    }

    fn follow(self, object: Word, offsets: &[usize]) -> Option<Word> {
        offsets.iter().try_fold(object, |object, &offset| self.word(object, offset))
    }

    fn chain(self, first: Option<Word>, next: usize) -> impl Iterator<Item = Word> + Clone {
        successors(first, move |&item| self.word(item, next)).take(MAX_DEPTH)
    }

    pub fn item(self, tuple: Word, index: usize) -> Option<Word> {
        self.word(tuple, layout::LENGTH).filter(|&length| index < length)?;
        self.word(tuple, self.python.layout.items + index * size_of::<Word>())
    }

    /// The start of a `str`, in UTF-8.
    fn text(self, object: Word) -> Option<Words> {
        const COMPACT: i32 = 0x20;
        const ASCII: i32 = 0x40;
        self.word(object, layout::TYPE).filter(|&kind| kind == self.python.string_type)?;
        let state = self.int(object, layout::STRING_STATE).filter(|state| state & COMPACT != 0)?;
        let (width, length) =
            ((state as usize >> 2 & 7).clamp(1, 4), self.word(object, layout::LENGTH)?);
        let units = &mut [0; MAX_TEXT][..length.min(MAX_TEXT / width) * width];
        if state & ASCII != 0 {
            return self.copy(object + self.python.layout.ascii, units).map(|()| Text::head(units));
        }
        self.copy(object + self.python.layout.unicode, units)?;
        let mut text = Text::EMPTY;
        for unit in units.chunks(width) {
            let code = unit.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte));
            let letter = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            text.append(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
        Some(text)
    }

    fn thread(self) -> Option<Word> {
        // SAFETY: both only read a variable, and need no GIL.
        let state = unsafe {
            (invoke(self.python.is_initialized, []) != 0)
                .then(|| invoke_wide(self.python.this_thread, []))
        };
        state.filter(|&state| state != 0)
    }

    /// The code that a frame runs, unless the interpreter has put the frame in for its own needs.
    fn code(self, frame: Word) -> Option<Word> {
        /// The low bits of a reference in a frame are flags.
        const FLAGS: Word = 3;
        let code = self.word(frame, self.python.layout.code)? & !FLAGS;
        self.word(code, layout::TYPE).filter(|&kind| kind == self.python.code_type)?;
        let file = self.text(self.word(code, self.python.layout.file)?)?;
        (!matches!(file.as_bytes(), b"<shim>" | b"__init__")).then_some(code)
    }

    /// This thread's frames, innermost first.
    pub fn stack(self) -> impl Iterator<Item = Place> + Clone {
        let layout = self.python.layout;
        let innermost = self.thread().and_then(|thread| self.follow(thread, layout.innermost));
        self.chain(innermost, layout.previous).filter_map(move |frame| {
            let code = self.code(frame)?;
            let instruction = match layout.instruction {
                Instruction::Index { at, unit } => self.int(frame, at)?.wrapping_mul(unit),
                Instruction::Pointer { at, first } => {
                    self.word(frame, at)?.wrapping_sub(code + first) as i32
                }
            };
            Some(Place { code, instruction })
        })
    }

    /// The exception that this thread is handling, as a `with` block's exit does.
    pub fn handled(self) -> Option<Word> {
        let layout = self.python.layout;
        let mut items =
            self.chain(self.word(self.thread()?, layout.handled), layout.handled_before);
        items.find_map(|item| self.word(item, layout.handled_value))
    }

    /// The frames that an exception has passed through, outermost first.
    pub fn traceback(self, exception: Word) -> impl Iterator<Item = Place> + Clone {
        let layout = self.python.layout;
        self.chain(self.word(exception, layout.traceback), layout::TRACEBACK_NEXT).filter_map(
            move |item| {
                let frame =
                    self.follow(self.word(item, layout::TRACEBACK_FRAME)?, layout.frame_of_object)?;
                Some(Place {
                    code: self.code(frame)?,
                    instruction: self.int(item, layout::TRACEBACK_INSTRUCTION)?,
                })
            },
        )
    }

    pub fn type_name(self, object: Word) -> Option<Words> {
        let name = self.follow(object, &[layout::TYPE, layout::TYPE_NAME])?;
        let letters =
            (0..MAX_TEXT).map_while(|at| self.field(name, at).filter(|&letter| letter != [0]));
        let mut text = Text::EMPTY;
        letters.for_each(|letter| text.append(&letter));
        Some(text)
    }

    /// The first of an exception's arguments that is text.
    pub fn message(self, exception: Word) -> Option<Words> {
        let arguments = self.word(exception, layout::EXCEPTION_ARGUMENTS)?;
        (0..2).find_map(|index| self.text(self.item(arguments, index)?))
    }

    pub fn file(self, place: Place) -> Words {
        self.word(place.code, self.python.layout.file)
            .and_then(|it| self.text(it))
            .unwrap_or(Text::EMPTY)
    }

    pub fn function(self, place: Place) -> Words {
        self.word(place.code, self.python.layout.function)
            .and_then(|it| self.text(it))
            .unwrap_or(Text::EMPTY)
    }

    pub fn line(self, place: Place) -> u32 {
        // SAFETY: a code object. This only reads its table of lines.
        unsafe { invoke(self.python.line_of, [place.code, place.instruction as Word]) }.max(0)
            as u32
    }

    pub fn owner(self, place: Place) -> Owner {
        Owner::of(std::str::from_utf8(self.file(place).as_bytes()).unwrap_or_default())
    }
}
