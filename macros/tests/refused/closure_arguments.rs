use tracewright_macros::trace;

#[trace]
fn opaque(_f: impl Fn(f32) -> f32) {}

#[trace]
fn bounded<F: FnMut()>(_f: F) {}

#[trace]
fn bounded_later<F>(_f: &F)
where
    F: FnOnce(),
{
}

#[trace]
fn dynamic(_f: &dyn Fn()) {}

#[trace]
fn boxed(_f: Option<Box<dyn Fn()>>) {}

#[trace]
fn pointer(_f: fn(f32) -> f32) {}

fn main() {}
