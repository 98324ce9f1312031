//! Gathering elementwise ops and reductions into `Fusion` nodes.
//!
//! A fusion works over one `[rows, columns]` space, and may start from a matrix product. A node joins the fusions of
//! its operands while they are open, and a fusion closes once anything outside it reads one of its values. So none
//! depends on itself through another, and one sweep is enough.

use smallvec::SmallVec;

use super::regroup::{Group, regroup};
use super::views::Views;
use crate::base::{Array, DType, Result, shape};
use crate::ir::{Form, Graph, Node};
use crate::kernels::Reduction;
use crate::ops::{Class, Id, MatMul, Reduce};

/// The most nodes in a fusion. XLA's compile time grows faster than a chain's length.
pub(super) const LONGEST_FUSION: usize = 64;

/// The longest row that is reduced in a fusion, where it must stay in the cache.
const LONGEST_ROW: usize = 1 << 16;

pub(super) fn run(graph: &Graph) -> Result<Graph> {
    let graph = graph.map_bodies(run)?;
    let views = Views::of(&graph);
    let mut fuser =
        Fuser { graph: &graph, views: &views, fusions: Vec::new(), members: vec![None; graph.value_count()] };
    (0..graph.nodes().len()).filter(|&node| !views.is_free(node)).for_each(|node| fuser.add(node));
    let group = |Fusion { mut nodes, space, .. }: Fusion| {
        nodes.sort_unstable();
        Group { form: space.filter(|space| !space.has_product || nodes.len() > 1).map(|_| Form::Fusion), nodes }
    };
    regroup(
        &graph,
        &views,
        &fuser.fusions.into_iter().filter(|fusion| !fusion.nodes.is_empty()).map(group).collect::<Vec<_>>(),
    )
}

/// How an op that a fusion can hold combines elements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Folding {
    Elementwise,
    /// A product with this many columns.
    Product(usize),
    /// Softmax or its like, on rows of this length.
    Rows(usize),
    /// Reduces each row of this length.
    PerRow(usize),
    /// Sums each of this many columns.
    PerColumn(usize),
    /// Sums everything.
    Total,
}

impl Folding {
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let x = graph.ty(*node.args.first()?);
        let y = graph.ty(node.results().next()?);
        let is_wide = matches!(x.dtype, DType::F32 | DType::F64);
        let folding = match (node.op.class(), node.op.downcast::<Reduce>()) {
            _ if x.len() == 0 || y.len() == 0 => return None,
            (Class::Elementwise, _) => Self::Elementwise,
            _ if node.op.downcast::<MatMul>().is_some() && x.dtype == DType::F32 => {
                Self::Product(y.shape[y.rank() - 1])
            }
            (Class::Reduction, None) if is_wide => Self::Rows(x.shape[x.rank() - 1]),
            (_, Some(Reduce { kind, axes })) if is_wide => {
                let long = |axes: &[usize]| Vec::from_iter(axes.iter().copied().filter(|&axis| x.shape[axis] != 1));
                let reduced = long(axes);
                let kept = long(&shape::others(x.rank(), axes));
                match (*kind == Reduction::Sum, kept.is_empty()) {
                    (true, true) => Self::Total,
                    _ if reduced.is_empty() || kept.last() < reduced.first() => Self::PerRow(x.len() / y.len()),
                    (true, _) if reduced.last() < kept.first() => Self::PerColumn(y.len()),
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some(folding).filter(|folding| !matches!(folding, Self::Rows(len) | Self::PerRow(len) if *len > LONGEST_ROW))
    }

    /// The columns that the space must have.
    pub fn columns(self) -> Option<usize> {
        match self {
            Self::Elementwise | Self::Total => None,
            Self::Product(columns) | Self::Rows(columns) | Self::PerRow(columns) | Self::PerColumn(columns) => {
                Some(columns)
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Space {
    len: usize,
    columns: Option<usize>,
    has_product: bool,
}

impl Space {
    fn merge(self, other: Self) -> Option<Self> {
        let agree = self.len == other.len && self.columns.zip(other.columns).is_none_or(|(a, b)| a == b);
        let has_product = self.has_product || other.has_product;
        (agree && !(self.has_product && other.has_product)).then_some(Self {
            columns: self.columns.or(other.columns),
            has_product,
            ..self
        })
    }
}

struct Fusion {
    nodes: Vec<usize>,
    /// Absent for a node that cannot be fused.
    space: Option<Space>,
    open: bool,
}

/// How much of its fusion's space a value covers.
#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Full,
    PerRow,
    /// It is complete only when the fusion has run.
    Final,
}

struct Fuser<'g> {
    graph: &'g Graph,
    views: &'g Views,
    fusions: Vec<Fusion>,
    members: Vec<Option<(usize, Cover)>>,
}

impl Fuser<'_> {
    fn add(&mut self, position: usize) {
        let node = self.graph.node(position);
        let folding = Folding::of(self.graph, node);
        let mut sources: SmallVec<[usize; 3]> = node.args.iter().filter_map(|&arg| Some(self.member(arg)?.0)).collect();
        sources.sort_unstable();
        sources.dedup();
        let mut fusion = Fusion { nodes: vec![position], space: None, open: folding.is_some() };
        let mut per_row = false;
        let mut joined = SmallVec::<[usize; 3]>::new();
        if let Some(folding) = folding {
            let has_product = matches!(folding, Folding::Product(_));
            let len = self.graph.ty(if has_product { node.result() } else { node.args[0] }).len();
            let mut space = Space { len, columns: folding.columns(), has_product };
            let mut size = 1;
            // The latest first, since its values are the likeliest to be needed nowhere else.
            for &source in sources.iter().rev().filter(|_| !has_product) {
                let Fusion { nodes, space: Some(other), open: true } = &self.fusions[source] else { continue };
                let is_narrow = other.len != len;
                let merged = match is_narrow {
                    true => Some(*other).filter(|other| {
                        joined.is_empty()
                            && folding.columns().is_none()
                            && other.columns.map(|columns| columns * len) == Some(other.len)
                    }),
                    false => space.merge(*other).filter(|_| !per_row),
                };
                if let Some(merged) = merged.filter(|&merged| {
                    size + nodes.len() <= LONGEST_FUSION && self.reads_in_place(node, source, merged, is_narrow)
                }) {
                    (space, per_row, size) = (merged, is_narrow, size + nodes.len());
                    joined.push(source);
                }
            }
            fusion.space = Some(space);
        }
        for &source in &sources {
            self.fusions[source].open = false;
            if joined.contains(&source) {
                fusion.nodes.append(&mut self.fusions[source].nodes);
            }
        }
        for (index, result) in node.results().enumerate() {
            let cover = match folding {
                Some(Folding::Elementwise) if per_row => Cover::PerRow,
                Some(Folding::PerRow(_)) => Cover::PerRow,
                Some(Folding::Rows(_)) if index > 0 => Cover::PerRow,
                Some(Folding::Elementwise | Folding::Product(_) | Folding::Rows(_)) => Cover::Full,
                _ => Cover::Final,
            };
            self.members[result.index()] = Some((0, cover));
        }
        for result in fusion.nodes.iter().flat_map(|&node| self.graph.node(node).results()) {
            self.members[result.index()].iter_mut().for_each(|member| member.0 = self.fusions.len());
        }
        self.fusions.push(fusion);
    }

    fn member(&self, value: Id) -> Option<(usize, Cover)> {
        self.members[self.views.get(value).root?.index()]
    }

    /// Whether `node`, which covers `space` or is `per_row`, reads each value of `fusion` at the place that it writes.
    fn reads_in_place(&self, node: &Node, fusion: usize, space: Space, per_row: bool) -> bool {
        node.args.iter().all(|&arg| {
            let Some((_, cover)) = self.member(arg).filter(|member| member.0 == fusion) else { return true };
            let view = self.views.get(arg);
            let len = self.graph.ty(arg).len();
            let root_len = view.root.map_or(0, |root| self.graph.ty(root).len());
            let is_whole = len == root_len && view.layout.as_deref().is_none_or(Array::is_contiguous);
            match cover {
                Cover::Full => is_whole && !per_row && len == space.len,
                Cover::PerRow => {
                    is_whole
                        || (!per_row && view.layout.as_deref().is_some_and(|layout| repeats_rows(layout, root_len)))
                }
                Cover::Final => false,
            }
        })
    }
}

/// Whether `layout` is `rows` values in order, each repeated along its row.
fn repeats_rows(layout: &Array, rows: usize) -> bool {
    let columns = layout.len() / rows;
    let in_rows = (rows * columns == layout.len()).then(|| layout.reshape(&[rows, columns])).flatten();
    in_rows.is_some_and(|view| (rows == 1 || view.strides()[0] == 1) && (columns == 1 || view.strides()[1] == 0))
}
