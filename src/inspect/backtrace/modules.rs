//! Which file an address lies in, and where; so that what is stripped here can be named elsewhere.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps, Process};
use procfs::{FromBufRead, ProcResult};
use serde::{Deserialize, Serialize};

use super::Frame;
use crate::util::os::{self, Module};

/// A file's code in a process's memory. With these, an address can be named on any host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    pub file: String,
}

pub fn maps(process: Pid) -> Vec<Mapping> {
    code(Process::new(process.as_raw()).and_then(|process| process.maps()))
}

/// The same from lines that a process has copied.
pub fn parse_maps(lines: &[u8]) -> Vec<Mapping> {
    code(MemoryMaps::from_buf_read(lines))
}

fn code(maps: ProcResult<MemoryMaps>) -> Vec<Mapping> {
    let code = maps.into_iter().flatten().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    let mapping = |map: MemoryMap| match map.pathname {
        MMapPath::Path(file) => Some(Mapping {
            addresses: map.address.0..map.address.1,
            offset: map.offset,
            file: os::lossy(file),
        }),
        _ => None,
    };
    code.filter_map(mapping).collect()
}

/// The file that an address is mapped from, and its position in that file.
pub fn position(address: u64, maps: &[Mapping]) -> Option<(&str, u64)> {
    let map = maps.iter().find(|map| map.addresses.contains(&address))?;
    Some((&map.file, address - map.addresses.start + map.offset))
}

/// Keeps the headers that it has read.
#[derive(Default)]
pub struct Modules(RefCell<HashMap<String, Module>>);

impl Modules {
    /// A frame with no name, at this address.
    pub fn frame(&self, address: u64, maps: &[Mapping]) -> Frame {
        let Some((file, position)) = position(address, maps) else { return Frame::default() };
        let mut known = self.0.borrow_mut();
        let module =
            known.entry(file.into()).or_insert_with(|| Module::read(file).unwrap_or_default());
        let segment = module.segments.iter().find(|(positions, _)| positions.contains(&position));
        Frame {
            module: Some(file.into()),
            build_id: module.build_id.clone(),
            offset: segment
                .map(|(positions, at)| format!("{:#x}", position - positions.start + at)),
            ..Frame::default()
        }
    }
}
