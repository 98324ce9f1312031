//! Transposing copies, and conversions that keep a layout.

use super::*;

#[test]
fn transposing_moves_every_bit_at_any_size() {
    const SIDES: [usize; 9] = [1, 3, 8, 9, 15, 16, 21, 161, 330];
    for_seeds(60, |rng| {
        let dtype = pick(rng, &[DType::U8, DType::F16, DType::F32, DType::F64]);
        let [rows, columns] = [pick(rng, &SIDES), pick(rng, &SIDES)];
        let stride = columns + pick(rng, &[0, 5]);
        let stored = temporary(dtype, &[rows, stride], |out| rng.fill(out.bytes_mut()));
        let turned = stored.narrow(1, 0, columns).permute(&[1, 0]);
        let element = |at: usize| &stored.bytes()[(at % rows * stride + at / rows) * dtype.size()..][..dtype.size()];
        let expected = Vec::from_iter((0..rows * columns).flat_map(element).copied());
        at_some_level(rng, |_| assert!(contiguous(&turned).bytes() == expected, "{dtype} {rows} x {columns}"));
    });
}

#[test]
fn a_conversion_keeps_the_order_of_memory() {
    for_seeds(40, |rng| {
        let shape = some_shape(rng, 3);
        let x = whole_numbers(rng, DType::F16, &shape);
        assert_close(&convert(&x, DType::F32), &values(&x), 0.0);
    });
    let turned = array(DType::BF16, &[2, 3], &[1.0; 6]).permute(&[1, 0]);
    assert_eq!(convert(&turned, DType::F32).strides(), turned.strides());
}

#[test]
fn every_f16_and_its_neighbours_convert_as_single_ones_do() {
    let halves = Vec::from_iter((0..=u16::MAX).map(half::f16::from_bits).filter(|half| !half.is_nan()));
    let wide = same_at_every_level(|| convert(&Array::from_slice(&halves, &[halves.len()]), DType::F32).into_owned());
    assert!(wide.data::<f32>().iter().zip(&halves).all(|(wide, half)| wide.to_bits() == half.to_f32().to_bits()));
    let ties = Vec::from_iter(halves.iter().map(|half| half.to_f32() * (1.0 + 1.0 / 2048.0)));
    let narrow = convert(&Array::from_slice(&ties, &[ties.len()]), DType::F16).into_owned();
    assert!(narrow.data::<u16>().iter().zip(ties).all(|(&bits, tie)| bits == half::f16::from_f32(tie).to_bits()));
}
