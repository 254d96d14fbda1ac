//! A hash table of fixed size, from handles to what is known about them.

/// Open addressing with linear probing. `SLOTS` is a power of two. The key 0 is never stored.
///
/// Slots only point to values, and the last place freed is the next one used. So a program that opens
/// and closes in turn keeps to one place, and the table stays out of its caches.
pub struct Table<V, const SLOTS: usize> {
    keys: Box<[usize]>,
    places: Box<[u16]>,
    values: Vec<V>,
    free: Vec<u16>,
}

impl<V: Copy, const SLOTS: usize> Table<V, SLOTS> {
    const CAPACITY: usize = SLOTS / 8 * 7;

    pub fn new() -> Self {
        const { assert!(SLOTS <= 1 << 16) };
        let (values, free) =
            (Vec::with_capacity(Self::CAPACITY), Vec::with_capacity(Self::CAPACITY));
        Self { keys: vec![0; SLOTS].into(), places: vec![0; SLOTS].into(), values, free }
    }

    fn home(key: usize) -> usize {
        key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOTS.ilog2())
    }

    /// The slot that holds `key`, or else the empty one where it would go.
    fn slot(&self, key: usize) -> usize {
        let mut slot = Self::home(key);
        while self.keys[slot] != key && self.keys[slot] != 0 {
            slot = (slot + 1) % SLOTS;
        }
        slot
    }

    pub fn get(&mut self, key: usize) -> Option<&mut V> {
        let slot = self.slot(key);
        (self.keys[slot] != 0).then(|| &mut self.values[usize::from(self.places[slot])])
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, V)> {
        let used = self.keys.iter().zip(&self.places).filter(|&(&key, _)| key != 0);
        used.map(|(&key, &place)| (key, self.values[usize::from(place)]))
    }

    /// Returns whether there was room.
    pub fn insert(&mut self, key: usize, value: V) -> bool {
        let slot = self.slot(key);
        if key == 0 {
            return false;
        } else if self.keys[slot] == 0 {
            self.places[slot] = match self.free.pop() {
                Some(place) => place,
                None if self.values.len() == Self::CAPACITY => return false,
                None => {
                    self.values.push(value);
                    self.values.len() as u16 - 1
                }
            };
            self.keys[slot] = key;
        }
        self.values[usize::from(self.places[slot])] = value;
        true
    }

    pub fn remove(&mut self, key: usize) -> Option<V> {
        let value = *self.get(key)?;
        let mut hole = self.slot(key);
        self.free.push(self.places[hole]);
        // Later keys of the same run move back, so that no search stops short at the hole.
        let mut next = (hole + 1) % SLOTS;
        while self.keys[next] != 0 {
            let distance = |from: usize| next.wrapping_sub(from) % SLOTS;
            if distance(Self::home(self.keys[next])) >= distance(hole) {
                (self.keys[hole], self.places[hole]) = (self.keys[next], self.places[next]);
                hole = next;
            }
            next = (next + 1) % SLOTS;
        }
        self.keys[hole] = 0;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::testing::seeded() })]

        #[test]
        fn the_table_agrees_with_a_hash_map(changes in vec((any::<bool>(), 1usize..24, any::<u8>()), 500)) {
            let (mut table, mut model) = (Table::<u8, 16>::new(), HashMap::new());
            for (inserts, key, value) in changes {
                if !inserts {
                    prop_assert_eq!(table.remove(key), model.remove(&key));
                } else if table.insert(key, value) {
                    model.insert(key, value);
                } else {
                    prop_assert_eq!(model.len(), 14);
                }
                prop_assert!((0..24).all(|key| table.get(key).copied() == model.get(&key).copied()));
            }
        }
    }
}
