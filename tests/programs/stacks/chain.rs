//! Works in a known chain, under the thread name "rust".
use std::time::{Duration, Instant};

#[inline(never)]
fn work(length: Duration) -> u64 {
    let rename = |name| std::fs::write("/proc/self/comm", name).unwrap();
    rename("rust");
    let start = Instant::now();
    let mut turns = 0;
    while start.elapsed() < length || turns < 1_000_000 {
        turns += 1;
    }
    rename("between");
    turns
}

#[inline(never)]
fn outer(length: Duration) -> u64 {
    work(length) + 1
}

fn main() {
    println!("{}", outer(Duration::from_millis(100)));
}
