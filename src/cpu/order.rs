//! Ordering things that depend on each other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The items, each as near to its place as those that it `needs` allow.
pub(super) fn order(places: &[usize], needs: impl Iterator<Item = Vec<usize>>) -> Vec<usize> {
    let mut waiting = vec![0; places.len()];
    let mut followers = vec![Vec::new(); places.len()];
    for (item, needs) in needs.enumerate() {
        waiting[item] = needs.len();
        needs.into_iter().for_each(|earlier| followers[earlier].push(item));
    }
    let entry = |item: usize| Reverse((places[item], item));
    let mut ready: BinaryHeap<_> = (0..places.len()).filter(|&item| waiting[item] == 0).map(entry).collect();
    let mut order = Vec::new();
    while let Some(Reverse((_, item))) = ready.pop() {
        order.push(item);
        for &follower in &followers[item] {
            waiting[follower] -= 1;
            ready.extend((waiting[follower] == 0).then(|| entry(follower)));
        }
    }
    assert_eq!(order.len(), places.len(), "the items depend on each other in a cycle");
    order
}
