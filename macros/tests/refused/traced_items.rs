use tracewright_macros::trace;

#[trace]
struct NotAFunction;

trait Bodiless {
    #[trace]
    fn forward(&self);
}

#[trace(fast)]
fn unknown_option() {}

#[trace]
async fn asynchronous() {}

#[trace]
const fn constant() {}

#[trace]
fn borrows(x: &f32) -> &f32 {
    x
}

fn main() {}
