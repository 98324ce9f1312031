//! Errors in and around traced functions, and what they leave behind.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tracewright::prelude::*;
use tracewright::{Error, ErrorKind, Result};

use super::{ones, stats_of};
use crate::support::{in_own_process, message, scalar, value};

#[trace]
fn accumulate(total: &mut Tensor, calls: &mut Vec<u8>, x: &Tensor) -> Result<Tensor> {
    calls.push(0);
    *total = &*total + 1.0;
    if x.dtype() != DType::F32 {
        Err(Error::new(ErrorKind::Data, "not a float"))?;
    }
    Ok(&*total + x)
}

#[test]
fn a_failure_is_returned_is_not_kept_and_leaves_arguments_alone() {
    let (mut total, mut calls) = (ones(2), Vec::new());
    for _ in 0..2 {
        assert_eq!(accumulate(&mut total, &mut calls, &Tensor::from(1)).unwrap_err().kind(), ErrorKind::Data);
        assert_eq!(accumulate(&mut total, &mut calls, &ones(3)).unwrap_err().kind(), ErrorKind::Misuse);
    }
    assert_eq!((total.to_vec::<f32>().unwrap(), calls.len()), (vec![1., 1.], 0));
    assert_eq!(stats_of("failures::accumulate")[0].traces, 4);
    assert_eq!(accumulate(&mut total, &mut calls, &ones(2)).unwrap().to_vec::<f32>().unwrap(), [3., 3.]);
    assert_eq!((total.to_vec::<f32>().unwrap(), calls.len()), (vec![2., 2.], 1));
}

#[test]
fn any_error_type_that_converts_will_do() {
    #[trace]
    fn parse_and_add(x: &Tensor, len: &str) -> Result<Tensor, Box<dyn std::error::Error>> {
        Ok(x + ones(len.parse()?))
    }
    assert!(parse_and_add(&ones(2), "two").unwrap_err().is::<std::num::ParseIntError>());
    assert!(parse_and_add(&ones(2), "3").unwrap_err().is::<Error>());
}

#[test]
fn misuse_comes_back_silently_with_its_line() {
    let output = in_own_process(&[], || {
        let (add, line) = (jit(|(a, b): (Tensor, Tensor)| a + b), line!());
        let text = add.try_call((ones(2), ones(3))).unwrap_err().to_string();
        assert!(text.contains("f32[2]") && text.contains(&format!("{}:{line}", file!())), "{text}");
        assert_eq!(add.try_call((ones(2), ones(2))).unwrap().to_vec::<f32>().unwrap(), [2., 2.]);
    });
    output.inspect(|output| assert_eq!(String::from_utf8_lossy(&output.stderr), ""));
}

#[test]
fn a_missing_plugin_is_an_error_that_leaves_arguments_alone() {
    in_own_process(&[("TRACEWRIGHT_PLUGIN", "/no/such/plugin.so")], || {
        let (mut total, mut calls) = (ones(2), Vec::new());
        assert_eq!(accumulate(&mut total, &mut calls, &ones(2)).unwrap_err().kind(), ErrorKind::Plugin);
        assert_eq!((total.to_vec::<f32>().unwrap(), calls.len()), (vec![1., 1.], 0));
        assert_eq!(jit(|x: Tensor| x.sin()).try_call(total).unwrap_err().kind(), ErrorKind::Plugin);
    });
}

#[test]
fn a_panicking_trace_leaves_the_function_and_thread_usable() {
    let broken = AtomicBool::new(true);
    let f = jit(move |x: Tensor| if broken.swap(false, Relaxed) { panic!("a bug in the body") } else { x + 1.0 });
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| f.try_call(scalar(1.)))).is_err());
    assert_eq!(value(&(scalar(1.) + 1.0)), 2.);
    assert_eq!(value(&f.call(scalar(1.))), 2.);
}

#[test]
fn a_read_in_a_whole_function_says_what_to_use_instead() {
    #[trace(whole)]
    fn branch(x: &Tensor) -> Result<bool> {
        Ok(x.item::<f32>()? > 0.)
    }
    let error = branch(&scalar(1.)).unwrap_err();
    assert!(error.kind() == ErrorKind::Trace && error.to_string().contains("cond"), "{error}");
    assert!(error.to_string().contains("in a `#[trace(whole)]` function"), "{error}");
}

#[test]
fn an_escaped_value_names_where_it_was_made() {
    let leak = Arc::new(Mutex::new(None));
    let sink = leak.clone();
    jit(move |x: Tensor| *sink.lock().unwrap() = Some((x.exp(), line!()))).call(scalar(1.));
    let (escaped, line) = leak.lock().unwrap().take().unwrap();
    let captured = escaped.clone();
    let uses = [
        message(|| escaped.sin()),
        escaped.item::<f32>().unwrap_err().to_string(),
        jit(|x: Tensor| x.sin()).try_call(escaped.clone()).unwrap_err().to_string(),
        jit(|x: Tensor| x).try_call(escaped).unwrap_err().to_string(),
        jit(move |()| captured.clone()).try_call(()).unwrap_err().to_string(),
    ];
    uses.iter().for_each(|text| assert!(text.contains(&format!("{}:{line}", file!())), "{text}"));
}

#[test]
fn a_traced_value_cannot_cross_threads() {
    let f = jit(|x: Tensor| std::thread::spawn(move || catch(|| x.sin()).is_err()).join().unwrap());
    assert!(f.call(scalar(1.)));
}

#[test]
fn endless_recursion_is_an_error() {
    #[trace]
    fn forever(x: &Tensor) -> Tensor {
        forever(&(x + 1.0))
    }
    #[trace]
    fn deeper(x: &Tensor, depth: u64) -> Tensor {
        deeper(x, depth + 1)
    }
    assert!(message(|| forever(&scalar(1.))).contains("forever` calls itself with the same signature"));
    assert!(message(|| deeper(&scalar(1.), 0)).contains("limit"));
}

/// Takes one branch for good, if the read's error is let pass.
fn ignoring_a_read(x: &Tensor) -> Tensor {
    if x.sum(..).gt(0).item().unwrap_or(false) { x * 2.0 } else { x.clone() }
}

#[test]
fn a_failed_read_fails_every_kind_of_trace_even_if_it_is_ignored() {
    #[trace(whole)]
    fn traced(x: &Tensor) -> Tensor {
        ignoring_a_read(x)
    }
    let (x, f) = (Tensor::from([1f32, 2.0]), jit(|x: Tensor| ignoring_a_read(&x)));
    let branching = jit(|x: Tensor| cond(&x.sum(..).gt(0), || ignoring_a_read(&x), || x.clone()));
    let looping = jit(|x: Tensor| while_loop(|x: &Tensor| x.sum(..).lt(0), |x| ignoring_a_read(&x), x));
    let errors = [
        catch(|| traced(&x)).unwrap_err(),
        jit(|x: Tensor| ignoring_a_read(&x)).whole().try_call(x.clone()).unwrap_err(),
        f.lower(&x).err().unwrap(),
        f.compile_for(|| x.clone()).unwrap_err(),
        branching.try_call(x.clone()).unwrap_err(),
        looping.try_call(x.clone()).unwrap_err(),
        jit(|x: Tensor| grad(|x| ignoring_a_read(x).sum(..), &x)).whole().try_call(x.clone()).unwrap_err(),
        catch(|| vmap(ignoring_a_read, &x)).unwrap_err(),
        catch(|| vmap(|x| f.call(x.clone()), &x)).unwrap_err(),
        tracewright::lower(|| f.call(x.clone())).err().unwrap(),
        catch(|| grad(|x| checkpoint(ignoring_a_read, x).sum(..), &x)).unwrap_err(),
        catch(|| lazy(|| scan(|(), x| ((), ignoring_a_read(x)), (), &x))).unwrap_err(),
        Dataset::from_slices(x.clone()).map(|x| ignoring_a_read(&x)).iter().next().unwrap().unwrap_err(),
    ];
    for error in errors {
        let text = error.to_string();
        assert!(text.contains("item: cannot read a traced bool[]") && text.contains(file!()), "{text}");
    }
    // The same holds once the function has been split.
    assert_eq!(f.call(x.clone()).to_vec::<f32>().unwrap(), [2.0, 4.0]);
    assert_eq!(f.lower(&x).err().unwrap().kind(), ErrorKind::Trace);
    let rows = x.expand_dims(0);
    assert_eq!(catch(|| vmap(|x| f.call(x.clone()), &rows)).unwrap_err().kind(), ErrorKind::Trace);
    assert_eq!(grad(|x| ignoring_a_read(x).sum(..), &x).to_vec::<f32>().unwrap(), [2.0, 2.0]);
}

#[test]
fn every_way_to_read_fails_a_whole_trace_but_printing_does_not() {
    let trace_with = |read: fn(&Tensor)| {
        let f = jit(move |x: Tensor| {
            read(&x);
            x
        });
        f.whole().try_call(Tensor::from(1f32)).map(drop).map_err(|error| error.to_string())
    };
    let reads: [fn(&Tensor); 4] = [
        |x| drop(x.to_vec::<f32>()),
        |x| drop(catch(|| x.unique())),
        |x| drop(catch(|| vmap(|y| y + x.item().unwrap_or(0f32), &Tensor::from([1f32])))),
        |x| std::thread::scope(|scope| drop(scope.spawn(|| x.item::<f32>()))),
    ];
    for read in reads {
        let text = trace_with(read).unwrap_err();
        assert!(text.contains("cannot read") || text.contains("on another thread"), "{text}");
    }
    trace_with(|x| assert_eq!(format!("{x} {x:?}"), "Tensor(<traced>, f32[]) Tensor(<traced>, f32[])")).unwrap();
    // These give what they would eagerly, whatever the value.
    trace_with(|x| assert!(x.item::<i32>().is_err() && x.wait().is_ok())).unwrap();
}
