//! Running a nest one point at a time: the reference for its machine code.

use super::{Access, Affine, Expr, Kind, Nest, Opcode, Ranges};
use crate::base::{DType, shape};

impl Nest {
    /// Folds combine with what their buffers hold.
    pub fn interpret(&self, buffers: &mut [Vec<u8>]) {
        let strides = shape::row_major(&self.sizes);
        for point in 0..self.len() {
            let position = |axis: usize| (point / strides[axis] % self.sizes[axis]) as i64;
            let ranges: Ranges = (0..self.sizes.len()).map(|axis| position(axis)..position(axis) + 1).collect();
            let at = |map: &Affine| map.bounds(&ranges).0;
            let place = |access: &Access, shift: u64| (at(&access.at) + shift as i64) as usize * access.dtype.size();
            let mut values: Vec<u64> = Vec::new();
            for ((expr, kind), is_live) in self.body.iter().zip(self.live(&ranges)) {
                let bits = match expr {
                    _ if !is_live => 0,
                    Expr::Constant(bits) => *bits,
                    Expr::Index(map) => at(map) as u64,
                    Expr::Load(access, shift) => {
                        let shift = shift.map_or(0, |shift| values[shift.by.index()]);
                        read(&buffers[access.buffer][place(access, shift)..], access.dtype)
                    }
                    Expr::Apply(opcode, args) => {
                        let bits = Vec::from_iter(args.iter().map(|arg| values[arg.index()]));
                        opcode.evaluate(self.kind(args[args.len() - 1]), &bits)
                    }
                    Expr::Case { .. } => values[expr.taken(&ranges).expect("a point is on one side").index()],
                    Expr::Call(call) => {
                        let args = Vec::from_iter(call.args.iter().map(|&(arg, dtype)| (values[arg.index()], dtype)));
                        let args =
                            Vec::from_iter(args.iter().map(|(bits, dtype)| &bytemuck::bytes_of(bits)[..dtype.size()]));
                        let mut result = 0u64;
                        (call.kernel)(&args, &mut bytemuck::bytes_of_mut(&mut result)[..call.dtype.size()]);
                        read(&result.to_le_bytes(), call.dtype)
                    }
                };
                values.push(bits & kind.all_ones());
            }
            for store in &self.stores {
                let dtype = store.access.dtype;
                let element = &mut buffers[store.access.buffer][place(&store.access, 0)..][..dtype.size()];
                let value = values[store.value.index()];
                let folded =
                    |fold| Opcode::combining(fold, dtype).evaluate(Kind::stored(dtype), &[read(element, dtype), value]);
                let bits = store.fold.map_or(value, folded);
                element.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
            }
        }
    }
}

fn read(bytes: &[u8], dtype: DType) -> u64 {
    let bits = bytes[..dtype.size()].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let spare = if dtype.is_signed_integer() { 64 - 8 * dtype.size() } else { 0 };
    ((bits << spare) as i64 >> spare) as u64 & Kind::stored(dtype).all_ones()
}
