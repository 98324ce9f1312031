//! Einstein summation: the equation is parsed into labels, and the operands are contracted two at a time.

use super::arguments::TensorList;
use super::check::{self, Kind, refuse};
use super::product::contract;
use crate::base::{Dims, shape};
use crate::tensor::Tensor;

/// Labels below this are ASCII letters. The axes of `...` follow, numbered from the last.
const ELLIPSIS: usize = 128;

impl Tensor {
    /// Einstein summation, as in NumPy: letters name axes, `...` stands for broadcast axes, a letter repeated in one
    /// operand takes a diagonal, and without `->` the result has the letters that occur once, in alphabetical order.
    /// Of three or more operands, the pair with the smallest result is contracted first.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let q = Tensor::ones([2, 5, 8], DType::F32);
    /// assert_eq!(Tensor::einsum("bqd,bkd->bqk", [&q, &q]).shape(), [2, 5, 5]);
    /// ```
    #[track_caller]
    pub fn einsum(equation: &str, operands: impl TensorList) -> Tensor {
        let operands = operands.members();
        let parsed = match Equation::parse(equation, &operands) {
            Ok(parsed) => parsed,
            Err(reason) => refuse!(
                "einsum: cannot apply {equation:?} to {:?}: {reason}", operands.iter().map(|x| x.ty()).collect::<Vec<_>>();
                "write one letter for each axis, as in \"bij,bjk->bik\""
            ),
        };
        let mut terms = Vec::new();
        let in_steps = parsed.takes_several_steps();
        for (x, labels) in operands.iter().zip(&parsed.inputs) {
            check::same_dtype("einsum", operands[0], x);
            Kind::Arithmetic.expect("einsum", x);
            let term = Term::new(x, labels, &parsed.sizes);
            terms.push(if in_steps { Term { tensor: term.tensor.widened(), ..term } } else { term });
        }
        while let Some((first, second)) = parsed.cheapest_pair(&terms) {
            let needed = parsed.needed_beyond(&terms, first, second);
            let second = terms.remove(second);
            terms[first] = terms[first].times(&second, &needed);
        }
        let result = terms[0].keeping(&parsed.output);
        result.tensor.permuted(&result.axes(&parsed.output)).cast(operands[0].dtype())
    }
}

struct Equation {
    inputs: Vec<Dims>,
    output: Dims,
    /// By label, after broadcasting.
    sizes: Vec<usize>,
    /// Whether an axis of size 1 stands for a longer one that is summed over.
    broadcasts: bool,
}

impl Equation {
    fn parse(equation: &str, operands: &[&Tensor]) -> Result<Self, String> {
        let equation: String = equation.split_whitespace().collect();
        let (left, right) =
            equation.split_once("->").map_or((&equation[..], None), |(left, right)| (left, Some(right)));
        if left.split(',').count() != operands.len() {
            return Err(format!("it describes {} operands", left.split(',').count()));
        }
        let mut inputs = Vec::new();
        let mut sizes = vec![1; ELLIPSIS + shape::MAX_RANK];
        for (term, x) in left.split(',').zip(operands) {
            let labels = labels(term, x.rank().saturating_sub(term.len().saturating_sub(3)))?;
            if labels.len() != x.rank() {
                return Err(format!("{term:?} names {} axes of {}", labels.len(), x.ty()));
            }
            for (&label, &size) in labels.iter().zip(x.shape()) {
                let within = labels.iter().zip(x.shape()).find(|&(&other, &its)| other == label && its != size);
                let across = (size != 1 && sizes[label] != 1 && sizes[label] != size).then_some(sizes[label]);
                if let Some(other) = within.map(|(_, &its)| its).or(across) {
                    return Err(format!("{} has both size {other} and size {size}", name(label)));
                }
                sizes[label] = if size == 1 { sizes[label] } else { size };
            }
            inputs.push(labels);
        }
        let uses = |label: usize| inputs.iter().flatten().filter(|&&other| other == label).count();
        let broadcast = (ELLIPSIS..sizes.len()).filter(|&label| uses(label) > 0).count();
        let output = match right {
            Some(term) => labels(term, broadcast)?,
            None => {
                labels("...", broadcast)?.into_iter().chain((0..ELLIPSIS).filter(|&label| uses(label) == 1)).collect()
            }
        };
        for (position, &label) in output.iter().enumerate() {
            if uses(label) == 0 || output[..position].contains(&label) {
                return Err(format!("{} of the result is repeated, or is in no operand", name(label)));
            }
        }
        let mut axes = inputs.iter().zip(operands).flat_map(|(labels, x)| labels.iter().zip(x.shape()));
        let broadcasts = axes.any(|(label, &size)| size != sizes[*label] && !output.contains(label));
        Ok(Self { inputs, output, sizes, broadcasts })
    }

    /// Whether a sum or a product may feed another, so that 16-bit floats would be rounded between them.
    fn takes_several_steps(&self) -> bool {
        let [a, b] = &self.inputs[..] else { return self.inputs.len() > 2 };
        // An axis that only broadcasts is dropped, which leaves its label to the other operand alone.
        self.broadcasts
            || a.iter().chain(b).any(|label| a.contains(label) != b.contains(label) && !self.output.contains(label))
    }

    /// The labels that the result, or a term other than these two, has.
    fn needed_beyond(&self, terms: &[Term], first: usize, second: usize) -> Dims {
        let rest = terms.iter().enumerate().filter(|&(position, _)| position != first && position != second);
        rest.flat_map(|(_, term)| &term.labels).chain(&self.output).copied().collect()
    }

    fn cheapest_pair(&self, terms: &[Term]) -> Option<(usize, usize)> {
        let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        pairs.min_by_key(|&(first, second)| {
            let a = &terms[first].labels;
            let b = &terms[second].labels;
            let needed = self.needed_beyond(terms, first, second);
            let left =
                a.iter().chain(b.iter().filter(|label| !a.contains(label))).filter(|label| needed.contains(label));
            left.fold(1usize, |size, &label| size.saturating_mul(self.sizes[label]))
        })
    }
}

/// The labels of one term, in which `...` stands for `broadcast` axes.
fn labels(term: &str, broadcast: usize) -> Result<Dims, String> {
    let (before, broadcast, after) =
        term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, broadcast, after));
    if let Some(stray) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        return Err(format!("{stray:?} in {term:?} is neither a letter nor part of a single \"...\""));
    }
    let middle = (ELLIPSIS..ELLIPSIS + broadcast).rev();
    Ok(before.bytes().map(usize::from).chain(middle).chain(after.bytes().map(usize::from)).collect())
}

fn name(label: usize) -> String {
    if label < ELLIPSIS { format!("the axis {:?}", label as u8 as char) } else { "an axis of \"...\"".into() }
}

/// A tensor with a distinct label for each axis.
struct Term {
    tensor: Tensor,
    labels: Dims,
}

impl Term {
    /// Drops the axes that only broadcast, and takes the diagonal of each repeated label.
    #[track_caller]
    fn new(x: &Tensor, labels: &[usize], sizes: &[usize]) -> Self {
        let real: Dims = (0..x.rank()).filter(|&axis| x.shape()[axis] == sizes[labels[axis]]).collect();
        let mut tensor = x.reshaped(&shape::pick(x.shape(), &real));
        let mut labels = shape::pick(labels, &real);
        while let Some(twins) = repeated(&labels) {
            let order = shape::join(&[&shape::others(labels.len(), &twins), &twins]);
            tensor = tensor.permuted(&order).diagonal(0);
            labels = shape::pick(&labels, &order[..order.len() - 1]);
        }
        Self { tensor, labels }
    }

    fn axes(&self, labels: &[usize]) -> Dims {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    /// Sums over the labels that are not `needed`.
    #[track_caller]
    fn keeping(&self, needed: &[usize]) -> Self {
        let (labels, summed): (Dims, Dims) = self.labels.iter().copied().partition(|label| needed.contains(label));
        let tensor = if summed.is_empty() { self.tensor.clone() } else { self.tensor.sum(&self.axes(&summed)[..]) };
        // A sum widens narrow integers, but all terms must have one dtype.
        Self { tensor: tensor.cast(self.tensor.dtype()), labels }
    }

    #[track_caller]
    fn times(&self, other: &Self, needed: &[usize]) -> Self {
        let a = self.keeping(&shape::join(&[needed, &other.labels]));
        let b = other.keeping(&shape::join(&[needed, &self.labels]));
        let (shared, rows): (Dims, Dims) = a.labels.iter().copied().partition(|label| b.labels.contains(label));
        let (batch, summed): (Dims, Dims) = shared.iter().copied().partition(|label| needed.contains(label));
        let columns: Dims = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let tensor = contract(
            "einsum",
            (&a.tensor, &a.axes(&batch), &a.axes(&summed)),
            (&b.tensor, &b.axes(&batch), &b.axes(&summed)),
        );
        Self { tensor, labels: shape::join(&[&batch, &rows, &columns]) }
    }
}

/// Two axes that have the same label.
fn repeated(labels: &[usize]) -> Option<[usize; 2]> {
    (0..labels.len())
        .find_map(|second| Some([labels[..second].iter().position(|&label| label == labels[second])?, second]))
}
