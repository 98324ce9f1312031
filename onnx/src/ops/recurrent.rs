//! Recurrent layers. Each direction is one `scan`, after one product for the inputs of all its steps.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::Call;
use crate::{ensure, invalid};

super::table! { |n|
    "GRU" 3 [activations clip direction hidden_size layout linear_before_reset] => recur(n, &GRU)?,
    "LSTM" 3 [activations clip direction hidden_size input_forget layout] => recur(n, &LSTM)?,
    "RNN" 3 [activations clip direction hidden_size layout] => recur(n, &RNN)?,
}

type Activation = fn(&Tensor) -> Tensor;

struct Kind {
    gates: usize,
    /// The hidden state, and perhaps a cell.
    states: usize,
    activations: &'static [&'static str],
    /// From the states and the input's share of each gate, to the next states.
    step: fn(&Cell, &[Tensor], &Tensor) -> Vec<Tensor>,
}

const RNN: Kind = Kind { gates: 1, states: 1, activations: &["Tanh"], step: plain_step };
const GRU: Kind = Kind { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], step: gru_step };
const LSTM: Kind = Kind { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"], step: lstm_step };

/// The parameters of one direction.
struct Cell<'a> {
    call: &'a Call<'a>,
    size: usize,
    /// `[gates * size, size]`
    recurrence: Tensor,
    recurrent_bias: Tensor,
    peepholes: Option<Tensor>,
    activations: Vec<Activation>,
}

impl Cell<'_> {
    fn activated(&self, activation: usize, x: &Tensor) -> Tensor {
        let limit = self.call.float("clip", f64::INFINITY);
        self.activations[activation](&if limit.is_finite() { x.clip(-limit, limit) } else { x.clone() })
    }

    /// The hidden state's share of these gates.
    fn recurred(&self, hidden: &Tensor, gates: std::ops::Range<usize>) -> Tensor {
        let rows = gates.start * self.size..gates.end * self.size;
        hidden.matmul(self.recurrence.i(rows.clone()).transpose()) + self.recurrent_bias.i(rows)
    }

    fn gate(&self, gates: &Tensor, index: usize) -> Tensor {
        gates.take(index * self.size..(index + 1) * self.size, -1)
    }
}

fn plain_step(cell: &Cell, states: &[Tensor], input: &Tensor) -> Vec<Tensor> {
    vec![cell.activated(0, &(input + cell.recurred(&states[0], 0..1)))]
}

/// The gates are the update, the reset and the candidate.
fn gru_step(cell: &Cell, states: &[Tensor], input: &Tensor) -> Vec<Tensor> {
    let hidden = &states[0];
    let resets_last = cell.call.flag("linear_before_reset", false);
    let recurred = cell.recurred(hidden, 0..if resets_last { 3 } else { 2 });
    let [update, reset] =
        [0, 1].map(|index| cell.activated(0, &(cell.gate(input, index) + cell.gate(&recurred, index))));
    let remembered = if resets_last { reset * cell.gate(&recurred, 2) } else { cell.recurred(&(reset * hidden), 2..3) };
    let candidate = cell.activated(1, &(cell.gate(input, 2) + remembered));
    vec![(1 - &update) * candidate + update * hidden]
}

/// The gates are the input, the output, the forgetting and the candidate.
fn lstm_step(cell: &Cell, states: &[Tensor], input: &Tensor) -> Vec<Tensor> {
    let gates = input + cell.recurred(&states[0], 0..4);
    let opened = |index: usize, seen: &Tensor| {
        let peeped = cell
            .peepholes
            .iter()
            .fold(cell.gate(&gates, index), |gate, weights| gate + cell.gate(weights, index) * seen);
        cell.activated(0, &peeped)
    };
    let admitted = opened(0, &states[1]);
    let kept = if cell.call.flag("input_forget", false) { 1 - &admitted } else { opened(2, &states[1]) };
    let memory = kept * &states[1] + admitted * cell.activated(1, &cell.gate(&gates, 3));
    vec![opened(1, &memory) * cell.activations[2](&memory), memory]
}

/// The inputs are `X`, `W`, `R`, `B`, the lengths, the first states, and the peepholes.
fn recur(n: &Call, kind: &Kind) -> Result<Vec<Tensor>> {
    let is_backward: &[bool] = match n.text("direction", "forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        _ => return Err(n.unknown("direction")),
    };
    let is_batch_first = n.flag("layout", false);
    let in_layout = |x: &Tensor| if is_batch_first { x.swapaxes(0, 1) } else { x.clone() };
    let x = in_layout(n.x());
    let size = n.input(2).dim(-1);
    let width = kind.gates * size;
    let recurrences = [is_backward.len(), width, size];
    ensure!(
        x.rank() == 3 && n.input(2).shape() == recurrences,
        "it needs an input of three axes, and a recurrence of {recurrences:?}"
    );
    let is_real = n
        .optional(4)
        .map(|lengths| Tensor::arange(x.dim(0), lengths.dtype()).expand_dims([1, 2]).lt(lengths.expand_dims(1)));

    let mut directions = Vec::new();
    for (direction, &is_backward) in is_backward.iter().enumerate() {
        let bias = n.optional(3).map_or_else(|| Tensor::zeros([2 * width], x.dtype()), |bias| bias.i(direction));
        let cell = Cell {
            call: n,
            size,
            recurrence: n.input(2).i(direction),
            recurrent_bias: bias.i(width..),
            peepholes: n.optional(7).map(|peepholes| peepholes.i(direction)),
            activations: activations(n, kind, direction)?,
        };
        let first = |state: usize| {
            n.optional(5 + state)
                .map_or_else(|| Tensor::zeros([x.dim(1), size], x.dtype()), |given| in_layout(given).i(direction))
        };
        // Past its length a sequence keeps its states, so going backwards it starts at its own end.
        let step = |states: Vec<Tensor>, (input, is_real): &(Tensor, Option<Tensor>)| {
            let next = (kind.step)(&cell, &states, input);
            let Some(is_real) = is_real else { return (next.clone(), next[0].clone()) };
            (next.zip_map(&states, |next, last| is_real.select(next, last)), is_real.select(&next[0], 0))
        };
        let oriented = |x: &Tensor| if is_backward { x.flip(0) } else { x.clone() };
        let inputs = (x.matmul(n.input(1).i(direction).transpose()) + bias.i(..width), is_real.clone());
        let (last, all) = scan(step, (0..kind.states).map(first).collect(), &inputs.map_tensors(oriented));
        directions.push([vec![oriented(&all)], last].concat());
    }
    let joined = |output: usize, axis: usize| {
        Tensor::stack(Vec::from_iter(directions.iter().map(|outputs| &outputs[output])), axis)
    };
    let all = if is_batch_first { joined(0, 1).moveaxis(2, 0) } else { joined(0, 1) };
    Ok([all].into_iter().chain((1..=kind.states).map(|state| in_layout(&joined(state, 0)))).collect())
}

fn activations(n: &Call, kind: &Kind, direction: usize) -> Result<Vec<Activation>> {
    let given = n.texts("activations").unwrap_or_default();
    let function = |(index, &usual): (usize, &&str)| -> Result<Activation> {
        let name = given.get(direction * kind.activations.len() + index).map_or(usual, String::as_str);
        Ok(match name.to_lowercase().as_str() {
            "relu" => Tensor::relu,
            "sigmoid" => Tensor::sigmoid,
            "softplus" => Tensor::softplus,
            "softsign" => Tensor::soft_sign,
            "tanh" => Tensor::tanh,
            "hardsigmoid" => |x| (x * 0.2 + 0.5).clip(0, 1),
            _ => return Err(invalid!("the activation {name} is not supported")),
        })
    };
    kind.activations.iter().enumerate().map(function).collect()
}
