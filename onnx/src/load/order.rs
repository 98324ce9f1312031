//! Putting a graph's nodes in order, and dropping those that nothing needs.

use std::collections::{BTreeSet, HashMap, HashSet};

use tracewright::Result;

use crate::graph::{Graph, Node};
use crate::{ensure, invalid};

/// Keeps the file's order wherever that is valid.
pub(super) fn sort(graph: &mut Graph) -> Result<()> {
    let given = HashSet::<&String>::from_iter(graph.inputs.iter().chain(graph.constants.keys()));
    ensure!(given.len() == graph.inputs.len() + graph.constants.len(), "two inputs of a graph have the same name");
    let mut sources = HashMap::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            ensure!(
                !given.contains(name) && sources.insert(name.as_str(), position).is_none(),
                "`{name}` is made twice"
            );
        }
    }
    let mut users = vec![Vec::new(); graph.nodes.len()];
    let mut awaited = vec![0usize; graph.nodes.len()];
    for (position, node) in graph.nodes.iter().enumerate() {
        for &source in node.reads().filter_map(|name| sources.get(name)) {
            users[source].push(position);
            awaited[position] += 1;
        }
    }
    let mut ready = BTreeSet::from_iter((0..awaited.len()).filter(|&position| awaited[position] == 0));
    let mut order = Vec::new();
    while let Some(position) = ready.pop_first() {
        order.push(position);
        for &user in &users[position] {
            awaited[user] -= 1;
            ready.extend((awaited[user] == 0).then_some(user));
        }
    }
    if let Some(mut stuck) = awaited.iter().position(|&count| count > 0) {
        // Going back from a node that waits leads round the cycle itself.
        let mut seen = HashSet::new();
        while seen.insert(stuck) {
            let mut earlier = graph.nodes[stuck].reads().filter_map(|name| sources.get(name).copied());
            stuck = earlier.find(|&source| awaited[source] > 0).expect("it waits for a node that waits");
        }
        return Err(invalid!("the graph has a cycle through {}", graph.nodes[stuck]));
    }
    let mut nodes = Vec::from_iter(graph.nodes.drain(..).map(Some));
    graph.nodes = order.into_iter().filter_map(|position| nodes[position].take()).collect();
    Ok(())
}

/// Also finds what the graph captures.
pub(super) fn prune(graph: &mut Graph) {
    let mut needed = BTreeSet::from_iter(graph.outputs.iter().cloned());
    let mut kept = Vec::<Node>::new();
    for node in graph.nodes.drain(..).rev() {
        if node.outputs.iter().filter(|name| needed.remove(*name)).count() > 0 {
            needed.extend(node.reads().map(String::from));
            kept.push(node);
        }
    }
    graph.nodes.extend(kept.into_iter().rev());
    graph.constants.retain(|name, _| needed.remove(name));
    let inputs = HashSet::<&String>::from_iter(&graph.inputs);
    graph.captures = needed.into_iter().filter(|name| !inputs.contains(name)).collect();
}
