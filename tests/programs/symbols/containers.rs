// Much inlined generic code, in few lines.
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt::Debug;
use std::hash::Hash;

trait Settle {
    fn settle(self) -> String;
}

impl<Key: Ord + Hash + Clone + Debug> Settle for Vec<Key> {
    #[inline(never)]
    fn settle(mut self) -> String {
        self.sort();
        let mut entries: BTreeMap<Key, VecDeque<usize>> = BTreeMap::new();
        for (number, key) in self.iter().enumerate() {
            entries.entry(key.clone()).or_default().push_front(number);
        }
        entries.remove(&self[0]);
        let notes: HashMap<_, _> = entries.iter().map(|(key, list)| (key, list.len())).collect();
        format!("{:?}", notes)
    }
}

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let sizes: Vec<(usize, bool)> = words.iter().map(|word| (word.len(), true)).collect();
    println!("{} {}", words.settle(), sizes.settle());
}
