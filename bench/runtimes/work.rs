//! Gives rustc and LLVM many generic functions to instantiate and optimise.
use std::collections::{BTreeMap, BinaryHeap, HashMap};

fn exercise<T: Ord + std::hash::Hash + Clone + std::fmt::Debug + From<u8>>() -> String {
    let mut values: Vec<T> = (0..=255).map(T::from).collect();
    values.sort();
    let tree: BTreeMap<_, _> = values.iter().cloned().zip(0..).collect();
    let table: HashMap<_, _> = tree.into_iter().collect();
    format!("{:?}", table.into_iter().collect::<BinaryHeap<(T, u32)>>().into_sorted_vec())
}

fn main() {
    let all = [
        exercise::<u8>, exercise::<u16>, exercise::<u32>, exercise::<u64>, exercise::<u128>,
        exercise::<i16>, exercise::<i32>, exercise::<i64>, exercise::<i128>, exercise::<char>,
    ];
    println!("{}", all.iter().map(|each| each().len()).sum::<usize>());
}
