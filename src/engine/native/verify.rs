//! Reads back all that any rank's steps write, a piece at a time.

use h5repro::worker::{Array, Damage, Event, Failure, Op, Open, Pattern, Plan, Region};

use crate::events::emit;
use crate::hdf5::{self, File};
use crate::rank::{MAX_REPORTS, PIECE};

/// Returns whether the data is right.
pub fn verify(plan: &Plan, open: &Open) -> bool {
    read_back(plan, open).unwrap_or_else(|failure| {
        emit(Event::Unreadable(failure));
        false
    })
}

fn read_back(plan: &Plan, open: &Open) -> Result<bool, Failure> {
    let file = File::open_to_read(&plan.file, open).map_err(|error| error.about(&plan.file))?;
    let (mut elements, mut damaged_blocks) = (0, 0);
    let mut unreadable = None;
    for rank in 0..plan.ranks {
        let walked = plan.walk(rank, &mut |op| {
            let (Op::Write { array, region, .. }, None) = (op, &unreadable) else { return };
            elements += region.elements();
            match compare(&file, &array, &region, rank) {
                Ok(None) => {}
                Ok(Some(damage)) => {
                    damaged_blocks += 1;
                    if damaged_blocks <= MAX_REPORTS {
                        emit(Event::Damaged(damage));
                    }
                }
                Err(error) => unreadable = Some(error.about(&array.path)),
            }
        });
        walked.expect("a checked plan can be walked on every rank");
        unreadable.take().map_or(Ok(()), Err)?;
    }
    file.close().map_err(|error| error.about(&plan.file))?;
    emit(Event::Verified { elements, damaged_blocks });
    Ok(damaged_blocks == 0)
}

fn compare(file: &File, array: &Array, region: &Region, rank: u32) -> hdf5::Result<Option<Damage>> {
    let dataset = file.open_dataset(&array.path)?;
    let (element, pattern) = (array.element, Pattern::new(&array.path, array.element));
    let mut damage: Option<Damage> = None;
    for piece in region.pieces(PIECE) {
        let found = dataset.read(&piece, element)?;
        let mut expected = Vec::with_capacity(found.len());
        pattern.append(&piece, &mut expected);
        if found == expected {
            continue;
        }
        let pairs = expected.chunks(element.size()).zip(found.chunks(element.size()));
        for (index, (expected, found)) in (0..).zip(pairs).filter(|(_, (a, b))| a != b) {
            let damage = damage.get_or_insert_with(|| Damage {
                dataset: array.path.clone(),
                rank,
                first: piece.position(index),
                last: Vec::new(),
                wrong: 0,
                written: region.elements(),
                expected: element.show(expected),
                found: element.show(found),
            });
            damage.last = piece.position(index);
            damage.wrong += 1;
        }
    }
    dataset.close()?;
    Ok(damage)
}
