// A cache that is never dropped, filled through the standard library's generic code.
use std::collections::HashMap;

struct Cache<K> {
    pages: HashMap<K, Vec<u8>>,
}

impl<K: std::hash::Hash + Eq> Cache<K> {
    fn remember(&mut self, key: K) {
        let page = vec![7u8; 1000]; // the leak
        self.pages.insert(key, page);
    }
}

fn main() {
    let mut cache = Cache { pages: HashMap::new() };
    (0..20_000).for_each(|number| cache.remember(format!("session-{number}")));
    // The volatile read keeps the optimiser from dropping the work.
    std::mem::forget(unsafe { std::ptr::read_volatile(&cache) });
    std::mem::forget(cache);
}
