//! Reads an operation from its words.

use std::str::FromStr;

use smallvec::SmallVec;

use super::op::{Collective, Ending, Id, Op, Verb, WORLD};
use crate::util::text;

/// The largest id, since ids index tables when a trace is replayed.
const MAX_ID: u64 = (1 << 24) - 1;
pub const MAX_INT: u64 = i32::MAX as u64;
/// The largest size, so that the sizes of all ranks can be added up.
pub const MAX_BYTES: u64 = 1 << 42;

/// Foreign text, short enough for a message.
pub fn quoted(word: &str) -> String {
    format!("`{}`", text::printable(&text::clipped(word, 40)))
}

pub fn number(what: &str, word: &str, max: u64) -> Result<u64, String> {
    let number = word.parse().ok().filter(|&number| number <= max);
    number.ok_or_else(|| format!("{what} is a number from 0 to {max}, not {}", quoted(word)))
}

/// The `key=value` words that are yet to be read.
struct Fields<'a> {
    verb: &'a str,
    rest: SmallVec<[(&'a str, &'a str); 8]>,
}

impl<'a> Fields<'a> {
    fn take(&mut self, key: &str) -> Option<&'a str> {
        let index = self.rest.iter().position(|field| field.0 == key)?;
        Some(self.rest.swap_remove(index).1)
    }

    fn need(&mut self, key: &str) -> Result<&'a str, String> {
        self.take(key).ok_or_else(|| format!("{} needs {key}=", self.verb))
    }

    fn optional(&mut self, key: &str, max: u64) -> Result<Option<u64>, String> {
        self.take(key).map(|word| number(key, word, max)).transpose()
    }

    fn size(&mut self, key: &str) -> Result<u64, String> {
        number(key, self.need(key)?, MAX_BYTES)
    }

    fn offset(&mut self, key: &str) -> Result<u64, String> {
        number(key, self.need(key)?, i64::MAX as u64 - MAX_BYTES)
    }

    fn int(&mut self, key: &str) -> Result<u32, String> {
        Ok(number(key, self.need(key)?, MAX_INT)? as u32)
    }

    fn signed(&mut self, key: &str) -> Result<i32, String> {
        let word = self.need(key)?;
        word.parse().map_err(|_| format!("{key} is a 32-bit integer, not {}", quoted(word)))
    }

    fn int_or(&mut self, key: &str, absent: &str) -> Result<Option<u32>, String> {
        match self.need(key)? {
            word if word == absent => Ok(None),
            word => Ok(Some(number(key, word, MAX_INT)? as u32)),
        }
    }

    fn tag(&mut self) -> Result<u32, String> {
        Ok(self.optional("tag", MAX_INT)?.unwrap_or(0) as u32)
    }

    fn wanted_tag(&mut self, key: &str) -> Result<Option<u32>, String> {
        if self.rest.iter().any(|field| field.0 == key) {
            self.int_or(key, "any")
        } else {
            Ok(Some(0))
        }
    }

    fn id(&mut self, key: &str) -> Result<Id, String> {
        Ok(number(key, self.need(key)?, MAX_ID)? as Id)
    }

    fn optional_id(&mut self, key: &str) -> Result<Option<Id>, String> {
        Ok(self.optional(key, MAX_ID)?.map(|id| id as Id))
    }

    fn comm(&mut self) -> Result<Id, String> {
        Ok(self.optional_id("comm")?.unwrap_or(WORLD))
    }

    fn requests(&mut self) -> Result<Vec<Id>, String> {
        let words = self.need("requests")?.split(',');
        words.map(|word| Ok(number("a request", word, MAX_ID)? as Id)).collect()
    }

    fn collective(&mut self, verb: Verb) -> Result<Collective, String> {
        let sizes = |list: &str| -> Result<Vec<u64>, String> {
            list.split(',').map(|word| number("a count", word, MAX_BYTES)).collect()
        };
        let mut call = Collective::new(verb, self.comm()?);
        call.request = self.optional_id("request")?;
        if verb.has_root() {
            call.root = Some(self.int("root")?);
        }
        if verb.has_bytes() {
            call.bytes = self.size("bytes")?;
        }
        if verb.needs_counts() {
            call.counts = sizes(self.need("counts")?)?;
        }
        match verb {
            Verb::Gather | Verb::Scatter | Verb::Allgather | Verb::Alltoall => {
                call.rbytes = self.optional("rbytes", MAX_BYTES)?;
            }
            Verb::Gatherv | Verb::Scatterv => {
                call.counts = self.take("counts").map_or(Ok(Vec::new()), sizes)?;
            }
            Verb::Alltoallv => call.rcounts = sizes(self.need("rcounts")?)?,
            _ => {}
        }
        Ok(call)
    }

    fn op(&mut self) -> Result<Op, String> {
        Ok(match self.verb {
            "recv" => Op::Recv {
                from: self.int_or("from", "any")?,
                tag: self.wanted_tag("tag")?,
                bytes: self.size("bytes")?,
                comm: self.comm()?,
                request: self.optional_id("request")?,
            },
            "sendrecv" => Op::Sendrecv {
                to: self.int("to")?,
                tag: self.tag()?,
                bytes: self.size("bytes")?,
                from: self.int_or("from", "any")?,
                rtag: self.wanted_tag("rtag")?,
                rbytes: self.size("rbytes")?,
                comm: self.comm()?,
            },
            "probe" => Op::Probe {
                from: self.int_or("from", "any")?,
                tag: self.wanted_tag("tag")?,
                comm: self.comm()?,
            },
            "request_free" => Op::RequestFree { request: self.id("request")? },
            "comm_dup" => Op::CommDup { comm: self.comm()?, new: self.id("new")? },
            "comm_split" => {
                let color = self.int_or("color", "none")?;
                let new = color.map(|_| self.id("new")).transpose()?;
                Op::CommSplit { comm: self.comm()?, color, key: self.signed("key")?, new }
            }
            "comm_free" => Op::CommFree { comm: self.id("comm")? },
            "file_open" => {
                Op::FileOpen { comm: self.comm()?, new: self.id("new")?, name: self.int("name")? }
            }
            "file_set_size" => {
                Op::FileSetSize { file: self.id("file")?, bytes: self.offset("bytes")? }
            }
            "win_lock" => Op::WinLock {
                win: self.id("win")?,
                to: self.int("to")?,
                exclusive: number("exclusive", self.need("exclusive")?, 1)? == 1,
            },
            "win_unlock" => Op::WinUnlock { win: self.id("win")?, to: self.int("to")? },
            "win_flush" => Op::WinFlush { win: self.id("win")?, to: self.int("to")? },
            "unreplayable" => match self.need("call")? {
                call if is_name(call) => Op::Unreplayable { call: call.into() },
                call => return Err(format!("{} is not the name of a call", quoted(call))),
            },
            "finalize" => Op::End(Ending::Finalize),
            "abort" => Op::End(Ending::Abort { code: self.signed("code")? }),
            "exit" => Op::End(Ending::Exit { code: self.signed("code")? }),
            "stuck" => Op::End(Ending::Stuck),
            "stopped" => Op::End(Ending::Stopped),
            _ => self.one_of_a_family()?,
        })
    }

    fn one_of_a_family(&mut self) -> Result<Op, String> {
        Ok(if let Ok(mode) = self.verb.parse() {
            let (to, tag, bytes) = (self.int("to")?, self.tag()?, self.size("bytes")?);
            Op::Send {
                mode,
                to,
                tag,
                bytes,
                comm: self.comm()?,
                request: self.optional_id("request")?,
            }
        } else if let Ok(verb) = self.verb.parse() {
            Op::Wait { verb, requests: self.requests()? }
        } else if let Ok(verb) = self.verb.parse() {
            Op::Collective(self.collective(verb)?)
        } else if let Ok(verb) = self.verb.parse() {
            let (comm, new) = (self.comm()?, self.id("new")?);
            let unit = self.optional("unit", MAX_INT)?.unwrap_or(1) as u32;
            Op::WinCreate { verb, comm, new, bytes: self.size("bytes")?, unit }
        } else if let Ok(verb) = self.verb.parse() {
            Op::File { verb, file: self.id("file")? }
        } else if let Ok(verb) = self.verb.parse() {
            let file = self.id("file")?;
            Op::FileAccess { verb, file, at: self.offset("at")?, bytes: self.size("bytes")? }
        } else if let Ok(verb) = self.verb.parse() {
            Op::Win { verb, win: self.id("win")? }
        } else if let Ok(verb) = self.verb.parse() {
            let (win, to) = (self.id("win")?, self.int("to")?);
            Op::Rma { verb, win, to, at: self.offset("at")?, bytes: self.size("bytes")? }
        } else {
            return Err(format!("{} is not an operation", quoted(self.verb)));
        })
    }
}

fn is_name(word: &str) -> bool {
    (1..=64).contains(&word.len()) && word.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

/// Reads a line of a trace, less its rank.
impl FromStr for Op {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let mut words = line.split_ascii_whitespace();
        let verb = words.next().ok_or("an operation must follow the rank")?;
        let mut fields = Fields { verb, rest: SmallVec::new() };
        for word in words {
            let Some(index) = word.bytes().position(|byte| byte == b'=') else {
                return Err(format!("expected key=value, not {}", quoted(word)));
            };
            fields.rest.push((&word[..index], &word[index + 1..]));
        }
        let op = fields.op()?;
        match fields.rest.first() {
            None => Ok(op),
            Some((key, _)) => {
                Err(format!("{} is repeated, or has no place in this {verb}", quoted(key)))
            }
        }
    }
}
