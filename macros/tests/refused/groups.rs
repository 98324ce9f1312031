use tracewright_macros::TensorGroup;

#[derive(TensorGroup)]
union Overlapping {
    x: f32,
}

#[derive(TensorGroup)]
struct Borrowing<'a>(&'a f32);

#[derive(TensorGroup)]
struct UnknownOption(#[group(skip)] f32);

#[derive(TensorGroup)]
struct TwoRoles(#[group(static, buffer)] f32);

#[derive(TensorGroup)]
struct TwoTransparent(#[group(transparent)] f32, #[group(transparent)] f64);

#[derive(TensorGroup)]
#[group(static)]
struct OnTheType(f32);

#[derive(TensorGroup)]
enum OnAVariant {
    #[group(static)]
    Scale(f32),
}

fn main() {}
