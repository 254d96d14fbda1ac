//! Compares what is read with what was written, a piece at a time.

use h5repro::worker::{
    Address, Audit, Damage, Element, Evaluated, Event, FailedStep, Kind, Pattern,
};
use h5repro::worker::{MAX_REPORTS, Plan, Region, Stage, Transfer};

use crate::communicators::Communicators;
use crate::events::emit;
use crate::hdf5::{self, Handle};
use crate::{access, objects, transfer};

/// Keeps count of what has been compared.
#[derive(Default)]
pub struct Inspector {
    elements: u64,
    pub damaged_blocks: u64,
}

impl Inspector {
    pub fn conclude(&mut self, block: Block) {
        self.elements += if block.damage.stage == Stage::Final { block.damage.written } else { 0 };
        if block.damage.wrong > 0 {
            self.report(block.damage);
        }
    }

    pub fn report(&mut self, damage: Damage) {
        self.damaged_blocks += 1;
        if self.damaged_blocks <= MAX_REPORTS {
            emit(Event::Damaged(damage));
        }
    }
}

/// What one rank transferred in one step.
pub struct Block {
    element: Element,
    damage: Damage,
}

impl Block {
    pub fn new(path: &str, element: Element, rank: u32, stage: Stage) -> Self {
        Self { element, damage: Damage { dataset: path.into(), rank, stage, ..Damage::default() } }
    }

    pub fn compare(&mut self, region: &Region, mut found: &[u8]) {
        let Self { element, damage } = self;
        damage.written += region.elements();
        for piece in region.pieces(element.per_piece()) {
            let mut expected = Vec::new();
            Pattern::new(&damage.dataset, *element).append(&piece, &mut expected);
            let found = found.split_off(..expected.len()).unwrap_or_default();
            if found == expected {
                continue;
            }
            let pairs = expected.chunks(element.size()).zip(found.chunks(element.size()));
            for (index, (expected, found)) in (0..).zip(pairs).filter(|(_, (a, b))| a != b) {
                damage.last = piece.position(index).into_vec();
                if damage.wrong == 0 {
                    damage.first.clone_from(&damage.last);
                    (damage.expected, damage.found) = (element.show(expected), element.show(found));
                }
                damage.wrong += 1;
            }
        }
    }
}

/// Goes through every rank's audits, and returns whether all could be read.
pub fn audit(
    plan: &Plan,
    communicators: &Communicators,
    inspector: &mut Inspector,
) -> Evaluated<bool> {
    let mut reader = Reader { communicators, inspector, file: None };
    let mut result = Ok(());
    for rank in 0..plan.ranks {
        plan.walk(&plan.audits, rank, &mut |audit, scope| {
            let data = audit.data.as_ref().map(|data| {
                data.selection
                    .regions(scope)
                    .map(|mut all| (transfer::plain(&data.element), all.remove(0)))
            });
            let (address, data) = (audit.object.address(scope)?, data.transpose()?);
            if result.is_ok() {
                result = reader.check(audit, &address, data, rank);
            }
            Ok(())
        })?;
    }
    let result = result.and_then(|()| reader.close());
    let Inspector { elements, damaged_blocks } = *inspector;
    emit(
        result
            .clone()
            .map_or_else(Event::Unreadable, |()| Event::Verified { elements, damaged_blocks }),
    );
    Ok(result.is_ok())
}

struct Reader<'a> {
    communicators: &'a Communicators<'a>,
    inspector: &'a mut Inspector,
    /// The file of the last audit, by name.
    file: Option<(String, Handle)>,
}

impl Reader<'_> {
    fn close(&mut self) -> Result<(), FailedStep> {
        self.file
            .take()
            .map_or(Ok(()), |(name, file)| file.close().map_err(|error| error.about(&name)))
    }

    fn check(
        &mut self,
        audit: &Audit,
        address: &Address,
        data: Option<(Element, Region)>,
        rank: u32,
    ) -> Result<(), FailedStep> {
        let Address { file: name, path } = address;
        if self.file.as_ref().is_some_and(|(open, _)| open != name) {
            self.close()?;
        }
        let (_, file) = match &mut self.file {
            Some(open) => open,
            none => {
                let file = access::list(&audit.open, self.communicators)
                    .and_then(|list| objects::open_file(name, true, &list));
                none.insert((name.to_string(), file.map_err(|error| error.about(name))?))
            }
        };
        let block = read_back(file, audit.object.kind, path, data, rank)
            .map_err(|error| error.about(path))?;
        block.into_iter().for_each(|block| self.inspector.conclude(block));
        Ok(())
    }
}

fn read_back(
    file: &Handle,
    kind: Kind,
    path: &str,
    data: Option<(Element, Region)>,
    rank: u32,
) -> hdf5::Result<Option<Block>> {
    let object =
        match path.rsplit_once(h5repro::worker::Object::AT).filter(|_| kind == Kind::Attribute) {
            Some((owner, name)) => {
                objects::open(&objects::open_any(file, &format!("/{owner}"))?, kind, name)?
            }
            None => objects::open(file, kind, path)?,
        };
    let Some((element, region)) = data else { return object.close().map(|()| None) };
    let mut block = Block::new(path, element, rank, Stage::Final);
    // An attribute can be read only as a whole.
    let limit = if kind == Kind::Attribute { u64::MAX } else { element.per_piece() };
    for piece in region.pieces(limit).filter(|piece| !piece.is_empty()) {
        block.compare(&piece, &transfer::read(&object, element, &piece, Transfer::Independent)?);
    }
    object.close().map(|()| Some(block))
}
